"""The policy that joins the gate to Git and DVC: a check against a revision, and the history."""
