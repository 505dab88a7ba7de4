/* Labels that come from clustering the whole data set between epochs. They are the state
 * "clusters.labels", and what learns them lies under "online.classifier". */
#ifndef OPS_METHODS_PSEUDO_LABELS_H
#define OPS_METHODS_PSEUDO_LABELS_H

#include "ops/clustering/points.h"
#include "ops/methods/method.h"

/* clang-format off */
#define CLUSTERING_SETTINGS(large_interval)                                                        \
    {"cluster_every", "epochs from one clustering to the next", 1, large_interval,                 \
     WHOLE(ARGUMENT, 1, MOST)},                                                                    \
    {"components", "the most that whitening keeps", 32, 256, WHOLE(FEATURE_DIM, 1, MOST)},         \
    {"kmeans_rounds", "the most", 20, 20, WHOLE(ARGUMENT, 0, MOST)},                               \
    {"balance", "what evens out the clusters' sizes", 0, 0, CHOICE("none", "sinkhorn")}
/* clang-format on */

/* PROTOTYPES if the setting asks for more clusters than there are images. */
bool accept_clusters(const plait_recipe *recipe, plait_graph *graph, const char *setting);
/* i32 [batch]. They are -1, which rejects the step, until the data set has been clustered. */
plait_tensor pseudo_labels(const plait_recipe *recipe, plait_graph *graph);
/* [N, classes], by the part `name` of the classifier. */
plait_tensor classify(plait_scope online, const char *name, plait_tensor features, int64_t classes);

typedef struct {
    job job;
    const plait_recipe *recipe;
    const plait_compile_options *options;
    uint64_t random;
} clustering;

/* k-means, as the recipe says. */
bool find_clusters(clustering *c, point_set points, int64_t clusters, int32_t *labels);

/* Writes a label for each image, from its whitened unit feature. */
typedef void labeller(clustering *c, point_set features, int32_t *labels);

/* A method_epoch. When it is due, it labels the images anew and zeroes the classifier. Then it
 * fills `order` so that every label is as frequent as any other. */
plait_status start_labelled_epoch(labeller *label, const plait_recipe *recipe, plait_store *store,
                                  const plait_compile_options *options,
                                  const plait_image_source *images, int64_t epoch, int64_t *order);

#endif
