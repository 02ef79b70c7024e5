from widedeep.cli import main

main()
