"""What the forests over image patches share.

A fit takes these steps, each in one module:

1. `_training_set` reads the images and their annotations, one at a time.
2. `_augmentation` makes turned and retouched views of their blocks.
3. `_channel_store` keeps the views' channels in one array, so a patch is an address.
4. `_sampler` draws patches on and off the boundaries, evenly over images.
5. `_fitting` grows the trees, whose features `_features` lays out, and joins them.

A method supplies its channels, the label of a patch, and what a leaf holds.
"""
