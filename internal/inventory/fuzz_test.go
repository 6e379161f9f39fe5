package inventory

import (
	"reflect"
	"slices"
	"testing"

	"stride/internal/host"
	"stride/internal/textfile"
	"stride/internal/textfile/tree"
)

func FuzzBaseline(f *testing.F) {
	f.Add(`version: 1
ports:
  - {role: Management, rate: [25GbE, 100], pcie: gen4 x8, mtu: 4_096, devices: "mlx4_0:2, 3b:00.1"}
  - model: ConnectX-7
    protocol: roce
    firmware: "null"
    devices: [mlx5_0 at 00000000:1C:00.0]
gpus:
  - {pcie-uplink: 5.0 x16, devices: ["0000:1b:00.0"]}
`)
	parse := func(text []byte) (*Baseline, error) {
		root, err := tree.Parse("f", text, textfile.Baseline)
		if err != nil {
			return nil, err
		}
		return baselineOf(root)
	}
	f.Fuzz(func(t *testing.T, text string) {
		baseline, err := parse([]byte(text))
		if err != nil {
			return
		}
		if len(baseline.Compare(new(host.Facts)).Differences) == 0 {
			t.Fatal("a host with no NIC passes")
		}
		// stride writes only what it has recorded, which has one value for each attribute and a list of GPUs.
		for _, group := range slices.Concat(baseline.Ports, baseline.GPUs) {
			for key, values := range group.Values {
				group.Values[key] = values[:1]
			}
		}
		baseline.GPUs = append([]Group{}, baseline.GPUs...)
		written, _ := baseline.YAML()
		again, err := parse(written)
		if err != nil || !reflect.DeepEqual(again, baseline) {
			t.Fatalf("%+v is written as\n%s\nwhich reads as %+v, %v", baseline, written, again, err)
		}
	})
}
