/* The forms in which a contraction or an attention can be written, and the order of its choices. */
#include "ptx/emitter.h"

typedef struct {
    ptx_offerer *offer;
    ptx_writer *write;
} skeleton_form;

static const struct {
    const char *name;
    skeleton_form contract, attention;
} known_forms[PTX_FORMS] = {
    [PTX_PORTABLE] = {"portable",
                      {ptx_offer_contract, ptx_contract},
                      {ptx_offer_attention, ptx_attention}},
    [PTX_MMA] = {"mma",
                 {ptx_offer_mma_contract, ptx_mma_contract},
                 {ptx_offer_mma_attention, ptx_mma_attention}},
    [PTX_WGMMA] = {"wgmma",
                   {ptx_offer_wgmma_contract, ptx_wgmma_contract},
                   {ptx_offer_wgmma_attention, ptx_wgmma_attention}},
};

const char *ptx_form_name(ptx_form form)
{
    return known_forms[form].name;
}

static const skeleton_form *form_of(const kernel *k, ptx_form form)
{
    return k->skeleton == SKELETON_CONTRACT ? &known_forms[form].contract
                                            : &known_forms[form].attention;
}

/* By insertion, which keeps equal offers in their order. */
static void sort_offers(ptx_offers *offers)
{
    for (uint32_t i = 1; i < offers->count; i++) {
        const ptx_offer moved = offers->at[i];
        uint32_t j = i;
        for (; j && offers->at[j - 1].time > moved.time; j--)
            offers->at[j] = offers->at[j - 1];
        offers->at[j] = moved;
    }
}

ptx_choices ptx_list_choices(arena *memory, int sm, unsigned forms, const kernel *k)
{
    ptx_choices choices = {0};
    if (!kernel_contracts(k))
        return choices;
    emitter e = ptx_start_kernel(ptx_builder_new(memory, sm), k);
    for (int form = PTX_FORMS - 1; form >= 0; form--) {
        ptx_offers offers = {0};
        if (form == PTX_PORTABLE || forms >> form & 1)
            form_of(k, form)->offer(&e, &offers);
        sort_offers(&offers);
        for (uint32_t i = 0; i < offers.count; i++)
            ARRAY_PUSH(memory, choices, offers.at[i].choice);
    }
    return choices;
}

ptx_grid ptx_write_chosen(emitter *e, const ptx_choice *choice)
{
    return form_of(e->k, choice->form)->write(e, choice);
}
