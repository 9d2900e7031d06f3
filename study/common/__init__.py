"""What every part of the study uses: typed records, tables, words, progress and checks."""
