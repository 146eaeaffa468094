from PseudoCTLib.cli.main import main

main(prog_name="pseudoct")
