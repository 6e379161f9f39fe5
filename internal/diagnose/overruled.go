package diagnose

import (
	"fmt"

	"stride/internal/rdma"
	"stride/internal/result"
)

// OverruledGID warns that rdma_cm took another GID of a port than -x asked for, if it did.
func OverruledGID(host, device string, asked, taken rdma.GID) []result.Finding {
	if !asked.Addr.IsValid() || !taken.Addr.IsValid() || asked.Index == taken.Index {
		return nil
	}
	return overruled(host, fmt.Sprintf("-x asked for GID %d of %s, and rdma_cm took %d (%s)",
		asked.Index, device, taken.Index, taken.Type))
}

// OverruledMTU warns that rdma_cm took another MTU than --mtu asked for.
func OverruledMTU(asked, taken int) []result.Finding {
	return overruled("", fmt.Sprintf("--mtu asked for %d, and rdma_cm took %d", asked, taken))
}

func overruled(host, message string) []result.Finding {
	return []result.Finding{{
		ID: "rdma-cm-overruled", Severity: result.Warning, Host: host, Message: message,
		Fix: "leave out -R; rdma_cm takes the RoCE version from cma_roce_mode, " +
			"and the MTU from the interface or the subnet manager",
	}}
}
