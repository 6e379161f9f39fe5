package tuning

import (
	"fmt"
	"slices"
	"strings"

	"stride/internal/host"
	"stride/internal/result"
	"stride/internal/spec"
)

// modes are the options that make a test another one, to which a tuning does not carry over.
var modes = []*spec.Option{
	spec.AtomicOp.Option, spec.Immediate.Option, spec.LatencyKind.Option, spec.Bidirectional.Option,
	spec.Threads.Option, spec.Events.Option, spec.SRQ.Option, spec.Multicast.Option, spec.Window.Option,
	spec.ODP.Option, spec.WorkingSet.Option, spec.RandomOffsets.Option, spec.Regions.Option, spec.SizeMix.Option,
	spec.Verify.Option, spec.Pace.Option, spec.GPU.Option, spec.RemoteGPU.Option,
}

// KeyOf is the key of a test, as it was asked for, on the device that posts.
func KeyOf(device result.Device, asked spec.Spec, connection string, size uint64) Key {
	others := slices.DeleteFunc(asked.Options(), func(option *spec.Option) bool {
		return slices.Contains(modes, option) && option.Changed(asked)
	})
	return Key{
		Vendor:     device.Vendor,
		Model:      device.Model,
		Firmware:   device.Firmware,
		Test:       strings.TrimSpace(asked.Name() + " " + Flags(asked.Without(others...))),
		Connection: connection,
		SizeBytes:  size,
	}
}

func recordOf(device *host.Device) result.Device {
	return result.Device{Vendor: device.Vendor, Model: device.Model, Firmware: device.Firmware}
}

// savedFor finds the tuning of the largest of some sizes that has one. It needs the connection type.
func (r *resolver) savedFor(sizes ...uint64) *Saved {
	if !spec.Tuned.Of(r.Asked) {
		return nil
	}
	for _, size := range slices.Backward(slices.Sorted(slices.Values(sizes))) {
		key := KeyOf(recordOf(r.Ends[0].Device), r.Asked, spec.Connection.Of(r.spec), size)
		if i := slices.IndexFunc(r.Saved, func(saved Saved) bool { return saved.Key == key }); i >= 0 {
			return &r.Saved[i]
		}
	}
	return nil
}

// makeRoomForFlags drops a saved depth that the user's own list or moderation would not fit in.
func (r *resolver) makeRoomForFlags() {
	if r.tuned != nil && spec.TxDepth.Of(r.tuned.Settings) < max(spec.PostList.Of(r.Asked), spec.CQMod.Of(r.Asked)) {
		r.tuned = new(*r.tuned)
		r.tuned.Settings = r.tuned.Settings.Without(spec.TxDepth.Option)
	}
}

// untunedFindings keeps a run with --tuned from passing for tuned where nothing was saved.
func (r *resolver) untunedFindings() []result.Finding {
	isTuned := func(size uint64) bool { return r.savedFor(size) != nil }
	untuned := slices.DeleteFunc(slices.Clone(r.spec.Sizes()), isTuned)
	if !spec.Tuned.Of(r.Asked) || len(untuned) == 0 {
		return nil
	}
	end := r.Ends[0]
	key := KeyOf(recordOf(end.Device), r.Asked, spec.Connection.Of(r.spec), untuned[0])
	device := key.Model
	if key.Firmware != "" {
		device += " with firmware " + key.Firmware
	}
	// The command must find a tuning with this key. A mix has no --size.
	command := "stride tune " + key.Test
	if spec.Connection.In(r.Asked) {
		command += " -c " + key.Connection
	}
	if !spec.SizeMix.In(r.Asked) {
		command += " -s " + spec.FormatBytes(key.SizeBytes)
	}
	return []result.Finding{{
		ID: "no-saved-tuning", Severity: result.Warning, Host: end.Host, Device: end.Device.Name,
		Message: fmt.Sprintf("no tuning is saved for %s over %s at size %s on %s, so the profile is used",
			key.Test, key.Connection, spec.Size.Format(untuned), device),
		Fix: "run " + command + " HOST",
	}}
}
