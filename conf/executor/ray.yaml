# A Ray cluster. Needs `pip install 'occam-sweep[ray]'`; docs/scaling.md has the recipe.
kind: ray
address: null # the head's HOST:PORT; by default RAY_ADDRESS, or else a cluster on this machine
