"""The page of a study, made from the scorecards and task tables of its conditions."""
