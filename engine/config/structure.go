package config

import (
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/redact"
)

// channelHead is the top of a channel file.
type channelHead struct {
	Name        string  `yaml:"name" required:"true" doc:"The channel's name, unique among the files."`
	RenamedFrom string  `yaml:"renamed_from" doc:"The name that the channel had before. It keeps its messages, pauses and idempotency keys."`
	Description string  `yaml:"description" doc:"What the channel is for, as the console shows it."`
	Devices     []later `yaml:"devices" required:"true" doc:"The chain: a source or a queue first, and at least one queue."`
}

func (h channelHead) Validate() []devices.Problem { return checkNaming(h.Name, h.RenamedFrom) }

// CheckChannelName says what keeps name from being a channel's.
func CheckChannelName(name string) []devices.Problem { return checkName(name, "-_", "name") }

// deviceHead is the keys that every device has.
type deviceHead struct {
	Name        string `yaml:"name" required:"true" doc:"The device's name, unique within its channel."`
	Type        later  `yaml:"type" required:"true" doc:"The kind of device, which decides its other keys."`
	RenamedFrom string `yaml:"renamed_from" doc:"The name that the device had before. It keeps its messages, pauses and idempotency keys."`
}

func (h deviceHead) Validate() []devices.Problem { return checkNaming(h.Name, h.RenamedFrom) }

// later holds a value that is decoded apart from its mapping.
type later struct{ node *yaml.Node }

// A link is a device and where it stands in the file.
type link struct {
	Device
	node *yaml.Node
	// spoiled holds its settings that could not be read.
	spoiled pathSet
	// sound says that its own settings have no findings.
	sound bool
}

// channel decodes a file as far as it can. nameNode is nil unless the channel has a name.
func (d *decoder) channel(data []byte) (channel *Channel, nameNode *yaml.Node) {
	root, ok := d.document(data)
	if ok && root == nil {
		d.findings = append(d.findings, fileFinding(d.file, "the file is empty; a channel has a name and a list of devices"))
	}
	if !ok || root == nil || !d.expect(root, nil, yaml.MappingNode, "a mapping with the channel's name and devices") {
		return nil, nil
	}
	var head channelHead
	d.fill(root, d.entries(root), nil, &head)
	channel = &Channel{Name: head.Name, RenamedFrom: head.RenamedFrom, Description: head.Description, File: d.file}
	var links []link
	for _, item := range head.Devices {
		before := len(d.findings)
		device := d.device(item.node)
		links, channel.Devices = append(links, link{device, item.node, d.spoiled, len(d.findings) == before}), append(channel.Devices, device)
	}
	d.checkNames(links)
	d.checkRenames(links)
	d.noteRename(root)
	d.checkOrder(d.locate(root, path{"devices"}), links)
	d.checkPlaces(links)
	d.noteClaimants(links)
	channel.Redactor = redact.New(d.secrets...)
	if d.findings == nil {
		channel.Unchecked = d.unchecked.sorted()
		channel.Written = d.written(data, root)
		channel.Version = fmt.Sprintf("%.4x", sha256.Sum256([]byte(channel.Written)))
		channel.Inputs = sha256.Sum256(fmt.Appendf(nil, "%q %q", data, d.filled))
	}
	if head.Name == "" {
		return channel, nil
	}
	return channel, d.locate(root, path{"name"})
}

// device returns a device with no Type if that is unknown.
func (d *decoder) device(n *yaml.Node) (device Device) {
	d.spoiled, d.secretAsData, d.secretInJQ = pathSet{}, false, false
	if !d.expect(n, nil, yaml.MappingNode, "a device, with a name and a type") {
		return device
	}
	var head deviceHead
	device.Type, device.Kind = d.kindOf(n)
	entries, targets := d.entries(n), append([]any{&head}, device.defaults()...)
	switch {
	case device.Type == "":
		// Without a type there is no telling which other keys are right.
		entries = slices.DeleteFunc(entries, func(e entry) bool {
			_, nearest := suggest(e.key.Value, []string{"name", "type"})
			return nearest == ""
		})
	case device.Queue != nil:
		entries = d.refusePolicy(entries, "a queue", device.Queue)
	case device.Kind.Role == devices.RoleSource:
		entries = d.refusePolicy(entries, "a source", device.Config)
	}
	d.fill(n, entries, nil, targets...)
	if device.Queue != nil && !d.spoiled.overlaps(path{"mode"}) {
		d.validate(n, nil, modeRules{device.Queue})
	}
	if device.Queue != nil {
		d.noteNotified(n, device.Queue)
	}
	if device.Branch != nil {
		d.noteTargets(n, device.Branch)
	}
	device.Name, device.RenamedFrom = head.Name, head.RenamedFrom
	// A secret that a destination sends as it is, in a URL or a header, is a credential.
	// A queue computes only with its expressions.
	readsSettings := device.Kind.Role != devices.RoleDestination && device.Queue == nil
	device.UsesSecret = d.secretInJQ || d.secretAsData && readsSettings
	return device
}

// defaults gives the device the default settings of its type, and returns the structs that hold them.
func (device *Device) defaults() []any {
	switch {
	case device.Type == "":
		return nil
	case device.Type == QueueType:
		device.Queue = new(DefaultQueue())
		return []any{device.Queue}
	case device.Type == BranchType:
		device.Branch, device.Timeout = new(DefaultBranch()), DefaultTimeout
		return []any{device.Branch, &device.Policy}
	case device.Kind.Role == devices.RoleSource:
		device.Config = device.Kind.NewConfig()
		return []any{device.Config}
	}
	device.Config, device.Timeout = device.Kind.NewConfig(), DefaultTimeout
	return []any{device.Config, &device.Policy}
}

// kindOf looks up a device's type. It takes one in the wrong letter case after
// reporting it, so that the device's settings are checked in the same run.
func (d *decoder) kindOf(device *yaml.Node) (string, devices.Kind) {
	var name string
	e, ok := d.find(device, "type")
	if !ok || !d.decode(e.value, setting{path: path{"type"}, value: reflect.ValueOf(&name).Elem(), required: true}) {
		return "", devices.Kind{}
	}
	if unset := d.stoodIn[e.value].unset(); unset != nil {
		d.report(e.value, path{"type"}, "nothing can be checked without the type; set %s", strings.Join(unset, " and "))
		return "", devices.Kind{}
	}
	types := []string{QueueType, BranchType}
	for _, kind := range d.Kinds {
		types = append(types, kind.Type)
	}
	if !slices.Contains(types, name) {
		advice, nearest := suggest(name, slices.Sorted(slices.Values(types)))
		d.report(e.value, nil, "unknown device type %s; %s", quoteKey(name), advice)
		if !strings.EqualFold(name, nearest) {
			return "", devices.Kind{}
		}
		name = nearest
	}
	if name == QueueType || name == BranchType {
		return name, devices.Kind{}
	}
	return name, d.Kinds[slices.IndexFunc(d.Kinds, func(k devices.Kind) bool { return k.Type == name })]
}

// refusePolicy reports and drops a Policy's keys, unless config has the same as its own.
func (d *decoder) refusePolicy(entries []entry, what string, config any) []entry {
	_, policy := settingsOf(nil, new(Policy))
	_, own := settingsOf(nil, config)
	return slices.DeleteFunc(entries, func(e entry) bool {
		refused := slices.Contains(policy, e.key.Value) && !slices.Contains(own, e.key.Value)
		if refused {
			d.report(e.key, path{e.key.Value}, "%s does not take it; set it on the processor or destination that needs it", what)
		}
		return refused
	})
}

func (d *decoder) checkNames(links []link) {
	lines := map[string]int{}
	for _, l := range links {
		if line, taken := lines[l.Name]; taken {
			d.report(l.node, path{"name"}, "%s is already the name of the device on line %d", quoteKey(l.Name), line)
		} else if l.Name != "" {
			lines[l.Name] = l.node.Line
		}
	}
}
