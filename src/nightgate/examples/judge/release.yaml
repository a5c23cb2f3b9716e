# The first run is blocked, because nobody has checked the judge. `nightgate review` labels its outputs.
version: 1
rules:
  - {id: facts-floor, metric: covers_facts, min: 0.50}
