"""The button game: its rules, prompts, agents, optimum, counterfactuals, table and logs."""
