from reeval_core.cli import main

main()
