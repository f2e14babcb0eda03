from fieldelm.cli import main

main()
