package mlx5sim

import (
	"fmt"
	"os"
	"path/filepath"
)

const (
	noPrefix  = "0000:0000:0000:0000"
	linkLocal = "fe80:0000:0000:0000"
	gidSlots  = 4
)

// sysfsFiles is what libibverbs reads of the devices, by path. Their order is that of src/sim.h.
func sysfsFiles() map[string]string {
	files := map[string]string{"infiniband_verbs/abi_version": "6"}
	for number, name := range []string{InfiniBand, RoCE, EFA} {
		verbs := fmt.Sprintf("infiniband_verbs/uverbs%d/", number)
		files[verbs+"ibdev"] = name
		files[verbs+"abi_version"] = "1"
		files[verbs+"dev"] = "1:5" // /dev/zero, which stands in for the device

		device := "infiniband/" + name + "/"
		guid := fmt.Sprintf("0200:0000:0000:001%d", number)
		files[device+"node_guid"] = guid
		files[device+"board_id"] = "MLX5SIM"
		files[device+"node_type"] = "1: CA"
		files[device+"device/modalias"] = "pci:v000015B3d0000101Bsv000015B3sd00000007bc02sc07i00"
		if name == EFA {
			files[device+"node_type"] = "7: unspecified"
			files[device+"device/modalias"] = "pci:v00001D0Fd0000EFA1sv00001D0Fsd0000EFA1bc02sc00i00"
		}
		addPort(files, device+"ports/1/", guid, name == RoCE)
	}
	return files
}

// addPort gives a RoCE port the kernel's table: v1 and v2 link-local, then v1 and v2 IPv4.
func addPort(files map[string]string, port, guid string, roce bool) {
	const empty = noPrefix + ":" + noPrefix
	const loopback = noPrefix + ":0000:ffff:7f00:0001"
	own := linkLocal + ":" + guid
	gids := [gidSlots]string{own, empty, empty, empty}
	if roce {
		gids = [gidSlots]string{own, own, loopback, loopback}
	}
	files[port+"pkeys/0"] = "0xffff"
	for index, gid := range gids {
		slot := fmt.Sprint(index)
		files[port+"gids/"+slot] = gid
		files[port+"gid_attrs/types/"+slot] = "IB/RoCE v1"
		if roce {
			files[port+"gid_attrs/ndevs/"+slot] = "lo"
		}
		if roce && index%2 == 1 {
			files[port+"gid_attrs/types/"+slot] = "RoCE v2"
		}
	}
}

// writeSysfs renames the tree into place, since several processes may start one fabric at once.
func writeSysfs(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	draft, err := os.MkdirTemp(dir, "draft")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(draft) }()
	for name, text := range sysfsFiles() {
		path := filepath.Join(draft, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(text+"\n"), 0o644); err != nil {
			return err
		}
	}
	if err := os.Rename(draft, filepath.Join(dir, "class")); !os.IsExist(err) {
		return err
	}
	return nil
}
