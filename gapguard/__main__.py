from gapguard.cli import main

main()
