package config

import (
	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/record/layout"
)

var renamedFrom = path{"renamed_from"}

// checkNaming checks the name of a channel or a device, and its old name if it has one.
func checkNaming(name, old string) []devices.Problem {
	problems := checkName(name, "-_", "name")
	switch old {
	case "":
		return problems
	case name:
		return append(problems, devices.Problem{Key: renamedFrom, Text: "is the same as the name; give the name that it had before"})
	}
	return append(problems, checkName(old, "-_", renamedFrom...)...)
}

// checkRenames reports an old name that another device still has, or also gives as its old name.
func (f *channelFile) checkRenames(all []decodedDevice) {
	lines := map[string]int{}   // by current name
	claimed := map[string]int{} // by old name
	for _, device := range all {
		lines[device.Name] = device.node.Line
	}
	for _, device := range all {
		old := device.RenamedFrom
		if old == "" || old == device.Name {
			continue
		}
		if line, present := lines[old]; present {
			f.reportSetting(device, renamedFrom, "the device on line %d is still named %s; "+
				"to use that name again, first load the rename, and then remove renamed_from", line, quoteKey(old))
		} else if line, taken := claimed[old]; taken {
			f.reportSetting(device, renamedFrom, "the device on line %d was also renamed from %s; only one can keep its messages", line, quoteKey(old))
		}
		claimed[old] = device.node.Line
	}
}

// checkChannelRenames does the same for channels. named has the channels by name.
func checkChannelRenames(files []*channelFile, named map[string]*Channel) {
	claimed := map[string]string{}
	for _, file := range files {
		c := file.channel
		if c == nil || c.RenamedFrom == "" || c.RenamedFrom == c.Name {
			continue
		}
		if other, present := named[c.RenamedFrom]; present {
			file.reportRename("the channel in %s is still named %s; remove that file, "+
				"or to use the name again, first load the rename, and then remove renamed_from", other.File, quoteKey(c.RenamedFrom))
		} else if other, taken := claimed[c.RenamedFrom]; taken {
			file.reportRename("the channel in %s was also renamed from %s; only one can keep its messages", other, quoteKey(c.RenamedFrom))
		}
		claimed[c.RenamedFrom] = c.File
	}
}

func (f *channelFile) reportRename(format string, args ...any) {
	f.findings.report(f.renameNode, renamedFrom, format, args...)
}

// Outline returns the names of the channel and its devices, to be matched with the stored names.
func (c *Channel) Outline() layout.Outline {
	outline := layout.Outline{Claim: layout.Claim{Name: c.Name, RenamedFrom: c.RenamedFrom}}
	for _, d := range c.Devices {
		var role layout.Role
		switch {
		case d.Queue != nil:
			role = layout.Queue
		case d.Branch == nil && d.Kind.Role == devices.RoleSource:
			role = layout.Source
		}
		outline.Devices = append(outline.Devices, layout.Claim{Name: d.Name, RenamedFrom: d.RenamedFrom})
		outline.Roles = append(outline.Roles, role)
	}
	return outline
}
