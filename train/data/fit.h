/* Between the settings and the data. */
#ifndef TRAIN_DATA_FIT_H
#define TRAIN_DATA_FIT_H

#include "train/settings/settings.h"

/* How the settings say that the training part is to be read. */
dataset_options data_options(const settings *s);

/* The same, with the labels or captions that the method needs. */
dataset_options data_options_to_train(const settings *s);

/* The same for a run's encoder, whose weights are in `store`: images become like those that it was
 * trained on. */
plait_status data_options_as_trained(settings *s, const plait_store *store,
                                     dataset_options *options);

/* Opens the test part that goes with `train`, with labels. */
plait_status data_open_test(const settings *s, const dataset *train, dataset **test);

/* Gives the recipe the images' form and number, and the defaults that suit them. */
plait_status data_fit_recipe(settings *s, const dataset *set);

/* The percentage of `test` that the recipe's classifier gets right. */
plait_status data_accuracy(const plait_recipe *recipe, plait_store *store,
                           const plait_compile_options *options, dataset *test, double *percent);

#endif
