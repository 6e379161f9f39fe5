package spec

import (
	"strconv"
	"strings"
)

// Values of the GPU options, beside a GPU's number.
const (
	NearestGPU = "nearest"
	NoGPU      = "none"

	DMABuf  = "dma-buf"
	PeerMem = "nvidia-peermem"
)

var gpuChoice = syntax[string]{
	parse: func(text string) (string, error) {
		const mostGPUs = 1024
		if word := strings.ToLower(text); word == NearestGPU || word == NoGPU {
			return word, nil
		}
		if number, ok := wholeNumber(text); ok && number < mostGPUs {
			return strconv.Itoa(number), nil
		}
		return "", wrongValue(text, "a GPU's number, %s or %s", NearestGPU, NoGPU)
	},
	format: func(value string) string { return value },
}
