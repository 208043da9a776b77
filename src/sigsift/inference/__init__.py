"""From a HistFactory workspace to significances, limits, intervals and impacts."""
