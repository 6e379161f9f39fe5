package result_test

import (
	"reflect"
	"testing"

	"stride/internal/result"
)

func TestLaterTestsAddToTheirHostsRecord(t *testing.T) {
	nic := func(ports ...result.Port) result.Device { return result.Device{Name: "mlx4_0", Ports: ports} }
	first := result.Port{Number: 1}
	second := result.Port{Number: 2}
	tcp := &result.TCP{CongestionControl: "bbr"}
	soft0 := result.Device{Name: "soft0"}
	rec := &result.Recorder{Run: result.New("")}
	rec.AddHost(result.Host{Name: "a", Devices: []result.Device{nic(first)}})
	rec.AddHost(result.Host{Name: "a", TCP: tcp, Devices: []result.Device{soft0}})
	rec.AddHost(result.Host{Name: "a", Devices: []result.Device{nic(first, second)}})
	if want := []result.Host{
		{Name: "a", TCP: tcp, Devices: []result.Device{nic(first, second), soft0}},
	}; !reflect.DeepEqual(
		rec.Run.Hosts,
		want,
	) {
		t.Errorf("got %+v, want %+v", rec.Run.Hosts, want)
	}
}
