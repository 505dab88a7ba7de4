/* The methods, in the order that they are listed. METHOD(x) stands for the `method` x_method. */

/* Contrastive */
METHOD(simclr)

/* Without negatives */
METHOD(byol)

/* Clustering and distillation */

/* Masked */

/* Energy-based */

/* With labels */
