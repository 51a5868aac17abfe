"""Every threshold that the audit decides by. Unless a reason says otherwise, it was set on cars, ships and the demo."""

from typing import NamedTuple

# Sources
FEWEST_ALONE = 20  # images, since half of them teach the witnesses of the other half
FEWEST_SAMPLED = 48  # images of a source, however many other sources a release has
FEWEST_ACCEPTED = 8  # images of an accepted source, for real data alone to judge it
ACCEPTED_RUN = 120  # images in a row of each accepted source, so that a lag still shows
FIRST_LOOK_IMAGES, SECOND_FIT_IMAGES = 70, 150  # enough to find a fault of many images, and then to measure it
SECOND_OPINION_IMAGES = 40  # enough for a median
AS_MUCH = 0.75  # of a fault's share, for the accepted data to have it too: both are measured on samples

# What is a fault, and not a few wrong labels
FEWEST_IMAGES = 3
LEAST_SHARE = 0.07  # of the images; the witnesses misplace about as many
MUCH = 0.4  # of the images; strangers are not trusted with a fault of fewer
MOST_ODD = 0.6  # of the frames that were seen for being odd, on which the witnesses err most
CHANCE = 1e-4  # that the witnesses alone err as often as was counted

# Corrections
MIN_GAIN, MIN_GAIN_A_BOX = 20.0, 0.4  # nats, above what a fit to sound labels gains
COST_OF_A_VALUE = 0.18  # nats for each faulty box: any further value would seem to explain a witness's bias
HOPELESS_SHARE, WHOLE = 0.01, 0.93  # of the images; the witness errs too, so it never finds a fault in none or in all
MAX_OVERLAP = 0.8  # of boxes with their correction; more is within any witness's error
OUT_OF_REACH = 0.4  # with a lower IoU, the close-up may not find its way from a box to the object
MIN_PRESENCE_GAIN = 0.15  # by which boxes must look more like objects after a flip or a lag
NATS_A_PRESENCE = 8.0  # what that says about one image
CLEARLY_NEARER = 0.03  # of a side, for real data to side with a source; about what a median over 40 images is off by
NOTABLE_GAMMA = 1.3  # from here on, the close-up loses dark edges


class Limits(NamedTuple):
    """The IoU between boxes and their correction, up to which the difference is a fault and not a convention."""

    moved: float
    loose: float
    cut_off: float
    tight: float


# People draw looser boxes than renderers do, and an unsure close-up errs large, so by real data alone sound boxes
# can seem tight down to an IoU of 0.58.
BY_REAL_ALONE = Limits(0.68, 0.7, 0.66, 0.45)
BY_ACCEPTED_DATA = Limits(0.76, 0.76, 0.76, 0.66)
BY_THE_SOURCE_ITSELF = Limits(0.78, 0.73, 0.8, 0.66)

# By how much a rate must exceed that on trusted images: above what clean releases reach
MARGINS = {"wrong_class": 0.07, "misplaced": 0.15, "hidden": 0.05, "missing": 0.08, "merged": 0.05, "split": 0.1}
SLACK_IN_WINDOWS = 2.5  # times the margin for missing boxes: most false alarms lie near an object, as windows do
PRIOR_BOXES = 30  # so that two errors in a few trusted boxes excuse nothing
# Strangers confuse classes, but seldom both ways, or with a class that the source then lacks.
MARGIN_OF_A_MERGE, MARGIN_OF_A_SWAP, MARGIN_ONE_WAY = 0.2, 0.45, 0.75

# Counts
UNBOXED_SHARE = 0.15  # that a found object may have in common with a label, as neighbours do
SEEN_IOU, SEEN_CONFIDENCE = 0.3, 0.25  # for the detector to have found a label's object; its sizes are rough
MIN_CONFIDENCE = 0.1  # below it, detections are mostly background
STRAY_IOU = 0.5  # as for F1
BESIDE = 0.25  # of a side; four times the detector's usual error
MIN_DETAIL = 0.004  # a box's share of the image's side, times its sharpness; blur alone wipes out a smaller object
CLASS_MARGIN = 0.2  # by which another class must score higher, beyond the close-up's noise
MIN_CLASS_BOXES = 8  # so that one error in a rare class is no high rate
DRIFT = 0.35  # the rank correlation of stray boxes with the order of the frames
ABSENT_SHARE, ABSENT_IMAGES = 0.1, 0.15  # a class is dropped if so few of its objects have a box, in so many images
ONE_CLASS, OTHER_CLASSES = 0.85, 0.25  # or if it has so many of the unboxed objects, and others so many of the boxes

MOSTLY = 0.55  # of a part lies in its whole, and it covers no more of it
GROUPED_BY_STRANGERS = 0.15  # of the boxes; strangers see 4% of sound ones as several objects, and 7% of loose ones
CLEARLY_MORE_PRESENT = 0.25  # for a box against its mask; beyond the close-up's noise
MASK_PX, MASK_IOU = 2, 0.75  # exporters round by a pixel, and a mask may lack thin parts

# Frames
UNLEARNT = 0.2  # from 0, as by chance, to 1; empty frames reach 0.05, and sound ones that are blurred keep 0.6
LEARNT = 0.25  # the same of the trusted images, at least, for the test to be fair
MIN_BOX_PX = 10  # as the network sees it; smaller objects can be sound, and not be learnt
SMEAR, FEATURELESS = 0.8, 1.4  # distinctness: blurred objects keep 1, and stripes reach 1.3
SMEARED = 0.25  # of the boxes; plain grey objects reach 0.15
BLURRED, GRAINY = 0.75, 2.0  # times the trusted backgrounds' detail; JPEG alone gives 1.5
CONFIRMED, UNSEEN = 0.15, 0.03  # of some boxes are found: smears reach 0.07, and tiny blurred objects keep 0.1
# Presence, confidence and detail give a frame up to 1 each for showing its objects. Of sound frames, 5% at most fall
# short of their peers by this much, if the objects are tiny and black on black.
PEERS, FAINT, FAINTER_BY = 25, 0.65, 0.5
ODD_FRAME = 1.6  # times the usual distance of two frames with objects; from its neighbours, a sound one has 1.2 at most
MOST_FRAMES, NEARER = 0.85, 0.05  # must get nearer to the trusted ones by a retouch, the median by so much in the log
WRONG_GAMMA = 1.45  # by mean brightness, sRGB's 2.2 shows as 1.6 to 2.1; two sound sources differ by up to 1.3
NIGHT_HIGHLIGHTS = 0.3  # linear light keeps brighter ones
FADED_SHADOWS = 0.25  # gamma twice leaves no darker tenth
NOISE, PLAIN = 6.0, 0.95  # grey levels, above a camera's; and of a background, in one colour
MAGENTA = 0.15  # of the objects, beyond the trusted ones; random hues give 0.03
OVERLAY_PX = 40  # of constant edges, both across and down: a horizon or a border has only one of them

# Blindness
MIN_SEPARATION = 0.25  # between the presence of objects and of decoys, for them to be told apart
MOST_HIDDEN = 0.7  # of the boxes; more, and the witnesses may be blind instead
MIN_RECALL = 0.3  # of a detector that learnt from the other half; with less, missing boxes cannot show
MIN_SIGHT = 0.45  # of a known displacement that the close-up undoes; with less, every box seems right
FEW_BOXES = 30  # too few for a rate
STANDS_OUT = 0.05  # the chance that one of the small sources does by luck; also the least usual rate of doubts

# Mends
SURE = 0.9  # that an image has the fault, to change it; as sure that it has not, to keep it
DOUBT = 0.15  # an image that a count suspects more is set aside, since losing one costs less than keeping its fault
NEARLY_ALL = 0.8  # of the images with a class, for all of them to be renamed
UNMOVED_IOU = 0.85  # a box that a correction moves less is right either way
CONFIRMED_IOU = 0.75  # of a mended box that had been clipped, with what the close-up finds
