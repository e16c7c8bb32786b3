from recov_env.cli.app import main

main()
