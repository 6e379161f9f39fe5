package result

// Host records a machine that took part.
type Host struct {
	Name    string   `json:"name"`
	Kernel  string   `json:"kernel,omitempty"`
	CPU     string   `json:"cpu,omitempty"`
	Devices []Device `json:"devices"`
}

// Device records a device that took part.
type Device struct {
	Name     string `json:"name"`
	Kind     string `json:"kind"`
	Vendor   string `json:"vendor,omitempty"`
	Model    string `json:"model,omitempty"`
	Function string `json:"function,omitempty"`
	Firmware string `json:"firmware,omitempty"`
}
