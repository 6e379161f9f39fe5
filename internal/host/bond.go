package host

import "strings"

// Member is one interface of a bond.
type Member struct {
	Name string `json:"name"`
	// Up is the bond's own view of the member's link. The bond's speed does not show a standby that is down.
	Up bool `json:"up"`
	// Standby is set where the bond sends nothing through the member.
	Standby bool `json:"standby,omitempty"`
	// LACP is set where the bond is meant to send through every member.
	LACP bool `json:"lacp,omitempty"`
	// Failures counts the times that the member has lost its link.
	Failures  int     `json:"failures,omitempty"`
	SpeedGbps float64 `json:"speed_gbps,omitempty"`
}

// bondOf describes the bond that an interface is, lies on, or belongs to.
func (s System) bondOf(netdev string) []Member {
	if s.netdev(netdev).at("bonding_slave").exists() {
		netdev = s.netdev(netdev).target("master")
	}
	return s.members(s.lowest(netdev, 0))
}

// members describes those of the interfaces that belong to a bond.
func (s System) members(interfaces []string) []Member {
	var members []Member
	for _, name := range interfaces {
		files := s.netdev(name).at("bonding_slave")
		if status := files.text("mii_status"); status != "" {
			members = append(members, Member{
				Name:      name,
				Up:        status == "up",
				Standby:   files.text("state") == "backup",
				Failures:  files.count("link_failure_count"),
				SpeedGbps: s.netdev(name).speedGbps(),
				LACP:      strings.HasPrefix(s.netdev(name).text("master/bonding/mode"), "802.3ad"),
			})
		}
	}
	return members
}

// BondMembers lists the members of the bond that the port's addresses are on, if they are on one.
func (p *Port) BondMembers() []Member {
	for _, netdev := range p.Netdevs {
		if len(netdev.Members) > 0 {
			return netdev.Members
		}
	}
	return nil
}
