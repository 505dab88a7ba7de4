/* The methods, in the order that they are listed. METHOD(x) stands for the `method` x_method. */

/* Contrastive */
METHOD(simclr)
METHOD(infonce)
METHOD(moco)
METHOD(mocov3)
METHOD(densecl)
METHOD(pixpro)

/* Without negatives */
METHOD(byol)
METHOD(simsiam)
METHOD(barlow)
METHOD(vicreg)

/* Clustering and distillation */

/* Masked */
METHOD(mae)
METHOD(simmim)
METHOD(beit)
METHOD(data2vec)
METHOD(ijepa)

/* Energy-based */

/* With labels */
METHOD(supervised)
