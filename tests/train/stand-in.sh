#!/bin/sh
# Plays, under their names, the programs that the bundle's script finds on a machine with a GPU.
# Its times are made up. TROUBLE names what goes wrong: hang, memory, unsupported or value.

# timed WORKLOAD[+backward] MILLISECONDS VALUE
timed() {
    case $1 in *+backward) backward=true ;; *) backward=false ;; esac
    echo "{\"workload\": \"${1%+backward}\", \"backward\": $backward, \"median_ms\": $2," \
        "\"quartiles_ms\": [7, 8], \"first_value\": $3}"
}

case "${0##*/} ${TROUBLE:-} $*" in
'plait hang'*) echo 'device: cuda:0 (A card)' && exec sleep 600 ;;
'plait '*' check'*) printf 'device: cuda:0 (A card)\n9 passed, 0 failed\n' ;;
'plait '*--backward*) timed "$2+backward" 1 2.5 ;;
'plait '*) timed "$2" 2 2.5 ;;
'nvidia-smi '*) echo 555.44 ;;
'compute-sanitizer memory'*) echo '========= Invalid __global__ read' && exit 3 ;;
'compute-sanitizer unsupported'*) echo '========= Error: Device not supported.' && exit 3 ;;
'compute-sanitizer '*--separate-buffers*) echo '========= ERROR SUMMARY: 0 errors' ;;
'python3 '*' -c '*) ;;
'python3 value'*) timed dino+backward 3 2.6 ;;
'python3 '*'--engine graph --device cuda'*) timed dino+backward 3 2.50001 ;;
'python3 '*'--device cuda'*) timed dino+backward 5 2.5 && timed byol-mlp 1 9 ;;
*) exit 1 ;;
esac
