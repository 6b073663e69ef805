from fagent.cli import main

main()
