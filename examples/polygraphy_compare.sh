#!/usr/bin/env bash
# Compares pliant with ONNX Runtime in Polygraphy, live and then through its files.
#
# Usage: polygraphy_compare.sh [MODEL.onnx 'NAME:[1,3,96,160]']
# It needs pliant, polygraphy and onnxruntime installed, and `pliant` and `polygraphy` on the path.
set -euo pipefail
model=${1:-$(dirname "$0")/tiny_detector.onnx}
shape=${2:-images:[1,3,96,160]}
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT

polygraphy run "$model" --pliant --onnxrt --input-shapes "$shape"

# The two may be on different machines: Polygraphy saves a run, and pliant repeats and judges it.
polygraphy run "$model" --onnxrt --input-shapes "$shape" --iterations 2 \
  --save-inputs "$folder/inputs.json" --save-outputs "$folder/onnxrt.json"
pliant run "$model" --precision fp32 --load-inputs "$folder/inputs.json" --load-outputs "$folder/onnxrt.json" \
  --save-outputs "$folder/pliant.json"

# Or Polygraphy judges what pliant saved.
polygraphy run "$model" --onnxrt --load-inputs "$folder/inputs.json" --load-outputs "$folder/pliant.json"
