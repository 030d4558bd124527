package config

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/redact"
)

// channelHead is the top-level keys of a channel file.
type channelHead struct {
	Name        string               `yaml:"name" required:"true" doc:"The channel's name, unique among the files: 1 to 64 ASCII letters, digits, - and _."`
	RenamedFrom string               `yaml:"renamed_from" doc:"The name that the channel had before. It keeps its messages, pauses and idempotency keys."`
	Description string               `yaml:"description" doc:"What the channel is for, as the console shows it."`
	Namespaces  map[string]string    `yaml:"namespaces" doc:"XML namespaces by prefix, for xpath, split and convert. Such a prefix matches its namespace, whatever prefix the sender uses."`
	Instances   deferredNode         `yaml:"instances" doc:"Makes one channel for each entry, whose values ${instance.KEY} gives. A list of at most 1,000 mappings, or a YAML file with such a list, or a table's file with a row for each."`
	Import      []relativePath       `yaml:"import" single:"true" doc:"Files of jq definitions for every expression and template, in this file's folder or below it. Each may use those before it."`
	Tables      map[string]TableFile `yaml:"tables" doc:"Tables by name, each a table's file. In jq and scripts, lookup finds a row by its first column."`
	Devices     []deferredNode       `yaml:"devices" required:"true" doc:"The devices in order. The first is the only source, or a queue that branches or the API feed. At least one is a queue."`
}

func (h channelHead) Validate() []devices.Problem {
	problems := checkNaming(h.Name, h.RenamedFrom)
	for prefix, uri := range h.Namespaces {
		isPrefix := prefix != "" && isLetter(rune(prefix[0])) && hasOnly(prefix, "-_.") && prefix != "xml" && prefix != "xmlns"
		problems = slices.Concat(problems,
			require(isPrefix, "a prefix is a letter and then letters, digits, - _ and ., and is not xml or xmlns", "namespaces", prefix),
			require(uri != "", "needs the namespace's URI", "namespaces", prefix))
	}
	for name := range h.Tables {
		problems = append(problems, checkName(name, "-_", "tables", name)...)
	}
	return problems
}

// sourceSettings are the keys that every source has.
type sourceSettings struct {
	Charset string `yaml:"charset" doc:"The charset of the bodies, such as windows-1252. It replaces one that the sender declares. A byte order mark still decides first."`
}

func (s sourceSettings) Validate() []devices.Problem { return formats.CharsetProblems(s.Charset) }

// CheckChannelName returns the reasons why name is not a valid channel name, or nil.
func CheckChannelName(name string) []devices.Problem { return checkName(name, "-_", "name") }

// deviceHead is the keys that every device has.
type deviceHead struct {
	Name        string       `yaml:"name" required:"true" doc:"The device's name, unique within its channel: 1 to 64 ASCII letters, digits, - and _."`
	Type        deferredNode `yaml:"type" required:"true" doc:"The kind of device, which decides its other keys."`
	RenamedFrom string       `yaml:"renamed_from" doc:"The name that the device had before. It keeps its messages, pauses and idempotency keys."`
}

func (h deviceHead) Validate() []devices.Problem { return checkNaming(h.Name, h.RenamedFrom) }

// deferredNode is a setting whose node is kept, to be decoded after the rest of its mapping.
type deferredNode struct{ node *yaml.Node }

// A decodedDevice is a decoded device with its position in the file.
type decodedDevice struct {
	Device
	node *yaml.Node
	// skipped has the settings on which no rule is checked. See [reporter].
	skipped pathSet
	// valid is set if the device's own settings have no findings.
	valid bool
}

// A channelFile builds one channel of a file and checks the rules between its devices.
// It also keeps what is needed to check the file against the other files of a load.
type channelFile struct {
	*sourceFile
	// instance is nil if the file has no instances.
	instance *instance
	decoder  *decoder
	doc      *document
	findings *reporter

	head       channelHead
	scopeFiles []scopeFile
	// channel is nil if the file is not a YAML mapping, or if its instances have findings.
	// If there are findings, it may be incomplete.
	channel *Channel
	// nameNode is the position of the channel's name, or nil if it has no name.
	nameNode *yaml.Node
	// renameNode is the position of the channel's old name.
	renameNode *yaml.Node
	// targets are the queues that the file's branches and notify lists name.
	targets []target
	// peerDevices are the devices that must be checked against those of other channels.
	peerDevices []decodedDevice
}

// decodeHead decodes the top-level keys, and reads the files that they name.
func (f *channelFile) decodeHead() {
	head := &f.head
	f.decoder.decodeRoot(f.root, head)
	f.channel = &Channel{
		Name: head.Name, RenamedFrom: head.RenamedFrom, Description: head.Description, File: f.name,
		Redactor: redact.New(f.decoder.vars.secrets...), maxDepth: f.loader.Limits.Depth, instance: f.instance,
	}
	if head.Name != "" {
		f.nameNode = f.doc.locate(f.root, path{"name"})
	}
	f.renameNode = f.doc.locate(f.root, renamedFrom)
	f.readScopeFiles()
}

// decodeChannel decodes as much of the rest as it can, and checks every rule that needs no other channel.
func (f *channelFile) decodeChannel() {
	scope, ok := f.buildScope()
	if !ok {
		return
	}
	f.decoder.scope = scope
	f.channel.Scope = scope
	var all []decodedDevice
	for _, item := range f.head.Devices {
		before := f.findings.count()
		device := f.decodeDevice(item.node)
		valid := f.findings.count() == before
		all = append(all, decodedDevice{Device: device, node: item.node, skipped: f.findings.skipped, valid: valid})
		f.channel.Devices = append(f.channel.Devices, device)
	}
	f.checkNames(all)
	f.checkRenames(all)
	f.checkSequence(f.doc.locate(f.root, path{"devices"}), all)
	f.checkPlaces(all)
	f.checkSummaries(all)
	f.recordPeerDevices(all)
	f.completeChannel()
}

// completeChannel sets the fields of the channel that depend on the whole file.
func (f *channelFile) completeChannel() {
	c := f.channel
	c.Redactor = redact.New(f.decoder.vars.secrets...)
	if f.findings.count() > 0 {
		return
	}
	c.Unchecked = f.decoder.unchecked.sorted()
	c.MaskedText = f.maskedText()
	c.Version = fmt.Sprintf("%.4x", sha256.Sum256([]byte(c.MaskedText)))
	c.InputDigest = f.inputDigest()
}

// reportSetting adds a finding at the device's setting p.
func (f *channelFile) reportSetting(device decodedDevice, p path, format string, args ...any) {
	f.findings.report(f.doc.locate(device.node, p), p, format, args...)
}

// decodeDevice decodes one item of the list of devices. If its type is unknown, the result's Type is empty.
func (f *channelFile) decodeDevice(n *yaml.Node) (device Device) {
	f.findings.skipped = pathSet{}
	f.decoder.secretUse = secretUse{}
	if !f.doc.expect(n, nil, yaml.MappingNode, "a device, with a name and a type") {
		return device
	}
	var head deviceHead
	device.Type, device.Kind = f.kindOf(n)
	entries := f.doc.entries(n)
	targets := append([]any{&head}, device.defaults()...)
	switch {
	case device.Type == "":
		// Without the type the valid keys are unknown, so only name and type are checked.
		entries = slices.DeleteFunc(entries, func(e entry) bool {
			_, nearest := suggest(e.key.Value, []string{"name", "type"})
			return nearest == ""
		})
	case device.Queue != nil:
		entries = f.rejectPolicyKeys(entries, "a queue", device.Queue)
	case device.Kind.Role == devices.RoleSource:
		entries = f.rejectPolicyKeys(entries, "a source", device.Config)
	}
	f.decoder.decodeStructs(n, entries, nil, targets...)
	if device.Queue != nil {
		if !f.findings.skipped.overlaps(path{"mode"}) {
			f.decoder.validate(n, nil, modeRules{device.Queue})
		}
		f.recordNotifyTargets(n, device.Queue)
	}
	if device.Branch != nil {
		f.recordRouteTargets(n, device.Branch)
	}
	f.recordSummaryTarget(n, device)
	device.Name = head.Name
	device.RenamedFrom = head.RenamedFrom
	// A secret that a destination sends unchanged, in a URL or a header, is a credential and
	// not data. A queue computes only with its jq expressions.
	computesWithSettings := device.Kind.Role != devices.RoleDestination && device.Queue == nil
	use := f.decoder.secretUse
	device.UsesSecret = use.inJQ || (use.asData && computesWithSettings)
	return device
}

// defaults gives the device the default settings of its type, and returns pointers to the structs that contain them.
func (device *Device) defaults() []any {
	switch {
	case device.Type == "":
		return nil
	case device.Type == QueueType:
		device.Queue = new(DefaultQueue())
		return []any{device.Queue}
	case device.Type == BranchType:
		device.Branch = new(DefaultBranch())
		device.Timeout = DefaultTimeout
		return []any{device.Branch, &device.Policy}
	case device.Kind.Role == devices.RoleSource:
		device.Config = device.Kind.NewConfig()
		return []any{device.Config, &device.source}
	}
	device.Config = device.Kind.NewConfig()
	device.Timeout = DefaultTimeout
	return []any{device.Config, &device.Policy}
}

// kindOf looks up a device's type. A type in the wrong letter case is reported and then
// accepted, so that the device's settings are checked in the same run.
func (f *channelFile) kindOf(device *yaml.Node) (string, devices.Kind) {
	e, ok := f.doc.find(device, "type")
	if !ok {
		return "", devices.Kind{}
	}
	var name string
	given := f.decoder.decode(e.value, requiredSetting(path{"type"}, &name))
	if !given {
		return "", devices.Kind{}
	}
	if unset := f.decoder.unsetVariables[e.value]; unset != nil {
		f.findings.report(e.value, path{"type"}, "nothing can be checked without the type; set %s", strings.Join(unset, " and "))
		return "", devices.Kind{}
	}
	types := []string{QueueType, BranchType}
	for _, kind := range f.loader.Kinds {
		types = append(types, kind.Type)
	}
	if !slices.Contains(types, name) {
		advice, nearest := suggest(name, slices.Sorted(slices.Values(types)))
		f.findings.report(e.value, nil, "unknown device type %s; %s", quoteKey(name), advice)
		if !strings.EqualFold(name, nearest) {
			return "", devices.Kind{}
		}
		name = nearest
	}
	if name == QueueType || name == BranchType {
		return name, devices.Kind{}
	}
	i := slices.IndexFunc(f.loader.Kinds, func(k devices.Kind) bool { return k.Type == name })
	return name, f.loader.Kinds[i]
}

// rejectPolicyKeys reports and removes the entries that set a [Policy], unless config has a key of the same name.
func (f *channelFile) rejectPolicyKeys(entries []entry, what string, config any) []entry {
	_, policy := settingsOf(nil, new(Policy))
	_, own := settingsOf(nil, config)
	return slices.DeleteFunc(entries, func(e entry) bool {
		refused := slices.Contains(policy, e.key.Value) && !slices.Contains(own, e.key.Value)
		if refused {
			f.findings.report(e.key, path{e.key.Value}, "%s does not take it; set it on the processor or destination that needs it", what)
		}
		return refused
	})
}

func (f *channelFile) checkNames(all []decodedDevice) {
	lines := map[string]int{}
	for _, device := range all {
		if line, taken := lines[device.Name]; taken {
			f.findings.report(device.node, path{"name"}, "%s is already the name of the device on line %d", quoteKey(device.Name), line)
		} else if device.Name != "" {
			lines[device.Name] = device.node.Line
		}
	}
}
