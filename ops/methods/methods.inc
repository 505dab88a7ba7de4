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
METHOD(msn)

/* Clustering and distillation */
METHOD(swav)
METHOD(dino)
METHOD(dinov2)
METHOD(ibot)
METHOD(esvit)
METHOD(deepcluster)
METHOD(deepercluster)

/* Masked */
METHOD(mae)
METHOD(simmim)
METHOD(beit)
METHOD(data2vec)
METHOD(ijepa)

/* Energy-based */
METHOD(jem)

/* With labels */
METHOD(supervised)

/* With captions */
METHOD(clip)
