"""Works out what a check's test results mean for a change."""
