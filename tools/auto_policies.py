"""Prints ops/augment/auto_policies.inc, AutoAugment's published tables, from torchvision."""

from torchvision.transforms import v2


def c_name(name: str) -> str:
    return name.replace("X", "_X").replace("Y", "_Y").replace("Color", "Colour").upper()


print("/* The policies of Cubuk et al. (2019), as tools/auto_policies.py prints them. */")
print("#define STEP(name, probability, level) {PLAIT_IMAGE_##name, probability, level}\n")
print("static const policy_step auto_policies[][SUB_POLICIES][POLICY_STEPS] = {")
for table in ("IMAGENET", "CIFAR10", "SVHN"):
    print(f"    /* {table} */\n    {{")
    for steps in v2.AutoAugment(v2.AutoAugmentPolicy[table])._policies:
        cells = [f"STEP({c_name(name)}, {chance}, {level or 0})" for name, chance, level in steps]
        print(f"        {{{', '.join(cells)}}},")
    print("    },")
print("};")
