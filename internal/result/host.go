package result

// Host records a machine that took part, well enough to reproduce the run.
type Host struct {
	Name string `json:"name"`
	Platform
	// TCP is present where a device runs over the kernel's TCP.
	TCP     *TCP     `json:"tcp,omitempty"`
	Devices []Device `json:"devices"`
}

// Platform is a host's hardware and software, its RDMA devices apart.
type Platform struct {
	OS     string `json:"os,omitempty"`
	Kernel string `json:"kernel,omitempty"`
	Arch   string `json:"arch,omitempty"`
	CPU    string `json:"cpu,omitempty"`
	Board  string `json:"board,omitempty"`
	// AllowedCPUs is the list that stride could run on, and CPUQuota its cgroup's limit in cores.
	AllowedCPUs string  `json:"allowed_cpus,omitempty"`
	CPUQuota    float64 `json:"cpu_quota,omitempty"`
	// Versions covers stride, Go and the RDMA libraries.
	Versions map[string]string `json:"versions,omitempty"`
}

// TCP records the kernel's settings, each as its sysctl reads.
type TCP struct {
	CongestionControl string `json:"congestion_control,omitempty"`
	Qdisc             string `json:"default_qdisc,omitempty"`
	ReceiveBuffer     string `json:"tcp_rmem,omitempty"`
	SendBuffer        string `json:"tcp_wmem,omitempty"`
	MaxReceiveBuffer  int    `json:"rmem_max,omitempty"`
	MaxSendBuffer     int    `json:"wmem_max,omitempty"`
	Timestamps        string `json:"timestamps,omitempty"`
	ECN               string `json:"ecn,omitempty"`
}

// Device records a device that took part.
type Device struct {
	Name          string `json:"name"`
	Kind          string `json:"kind"`
	Vendor        string `json:"vendor,omitempty"`
	Model         string `json:"model,omitempty"`
	Function      string `json:"function,omitempty"`
	Firmware      string `json:"firmware,omitempty"`
	Family        string `json:"family,omitempty"`
	Board         string `json:"board,omitempty"`
	Driver        string `json:"driver,omitempty"`
	DriverVersion string `json:"driver_version,omitempty"`
	PCIAddress    string `json:"pci_address,omitempty"`
	PCIe          string `json:"pcie,omitempty"`
	NUMANode      *int   `json:"numa_node,omitempty"`
	Ports         []Port `json:"ports,omitempty"`
}

// Port records a device's port and its link.
type Port struct {
	Number    int     `json:"number"`
	State     string  `json:"state,omitempty"`
	Protocol  string  `json:"protocol,omitempty"`
	Speed     string  `json:"speed,omitempty"`
	RateGbps  float64 `json:"rate_gbps,omitempty"`
	MTU       int     `json:"mtu,omitempty"`
	Netdev    string  `json:"netdev,omitempty"`
	NetdevMTU int     `json:"netdev_mtu,omitempty"`
	QoS       string  `json:"qos,omitempty"`
}

// Counter is how far one of a host's counters rose. Other jobs on the host add to it too.
type Counter struct {
	Host string `json:"host"`
	// Source is a port such as mlx5_0:1, or tcp or cgroup.
	Source string `json:"source"`
	Name   string `json:"name"`
	Change uint64 `json:"change"`
}

// Device returns the record of the device at one end of a rail, or the zero value.
func (r *Run) Device(end RailEnd) Device {
	for _, host := range r.Hosts {
		for _, device := range host.Devices {
			if host.Name == end.Host && device.Name == end.Device {
				return device
			}
		}
	}
	return Device{}
}
