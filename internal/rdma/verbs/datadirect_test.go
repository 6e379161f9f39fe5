//go:build cgo

package verbs_test

import (
	"testing"

	"stride/internal/rdma/verbs"
	"stride/test/calnic"
)

func TestTheDataDirectFunctionIsNamed(t *testing.T) {
	if !calnic.Inside(t, "DEVICES=2", "POSE=connectx8", "1_DATA_DIRECT=0008:03:00.0") {
		return
	}
	infos, err := verbs.Provider{}.List()
	if err != nil || len(infos) != 2 || infos[0].DataDirect != "" || infos[1].DataDirect != "0008:03:00.0" {
		t.Errorf("got %+v (%v)", infos, err)
	}
}
