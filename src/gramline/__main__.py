from gramline.cli import main

main()
