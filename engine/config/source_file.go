package config

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// A sourceFile is one channel file. It gives one channel, or one for each of its instances.
type sourceFile struct {
	loader Loader
	shared *sharedFiles
	// folder is where the paths in the file start.
	folder tree
	name   string
	data   []byte

	// root is nil if the file is not a YAML mapping.
	root *yaml.Node
	// text is the file as it is shown, before it is masked.
	text fileText
	// channels has at least one item, which has the findings if the file gives no channel.
	channels []*channelFile
}

// decodeHeads decodes the top-level keys of each of the file's channels, and reads the files that they name.
func (s *sourceFile) decodeHeads() {
	whole := s.newChannelFile(nil)
	s.channels = []*channelFile{whole}
	root, ok := whole.doc.parse(s.data, oneChannelPerFile)
	if !ok {
		return
	}
	if root == nil {
		whole.findings.reportFile("the file is empty; a channel has a name and a list of devices")
		return
	}
	if !whole.doc.expect(root, nil, yaml.MappingNode, "a mapping with the channel's name and devices") {
		return
	}
	s.root = root
	e, hasInstances := whole.doc.find(root, "instances")
	s.text = newFileText(s.data, root, e.value)
	if !hasInstances {
		whole.decodeHead()
		return
	}
	instances := whole.readInstances(e.value)
	if whole.findings.count() > 0 {
		return
	}
	s.channels = nil
	for _, in := range instances {
		f := s.newChannelFile(in)
		f.decodeHead()
		s.channels = append(s.channels, f)
	}
	s.checkInstanceNames()
}

func (s *sourceFile) newChannelFile(in *instance) *channelFile {
	d := s.loader.newDecoder(s.name)
	d.doc.data = s.data
	d.vars.instance = in
	return &channelFile{sourceFile: s, decoder: d, doc: d.doc, findings: d.findings, instance: in}
}

// checkInstanceNames reports instances that have the same name. It leaves the name to the first of them.
func (s *sourceFile) checkInstanceNames() {
	first := map[string]*channelFile{}
	name, _ := s.channels[0].doc.find(s.root, "name")
	for _, f := range s.channels {
		if f.nameNode == nil {
			continue
		}
		earlier := first[f.channel.Name]
		if len(s.channels) > 1 && !strings.Contains(name.value.Value, "${"+instancePrefix) {
			f.findings.report(f.nameNode, path{"name"}, "every instance would have this name; write one such as partner-${instance.name}")
		} else if earlier != nil {
			f.findings.report(f.nameNode, path{"name"}, "the instance on line %d already has this name", earlier.instance.line)
			f.decoder.ownMistakes[placeOfNode(s.name, f.nameNode)] = true
		}
		if earlier != nil {
			f.nameNode = nil
			continue
		}
		first[f.channel.Name] = f
	}
}

// decodeDevices decodes the rest of each channel, and checks every rule that needs no other channel.
func (s *sourceFile) decodeDevices() {
	for _, f := range s.channels {
		if f.channel != nil {
			f.decodeChannel()
		}
	}
}

// finish returns the valid channels among those that wanted accepts, and the findings of the others.
// A channel without a name may be the one that is wanted, so its findings count.
func (s *sourceFile) finish(wanted func(*Channel) bool) (valid []*Channel, findings Findings) {
	var decoded []decodedChannel
	for _, f := range s.channels {
		if f.channel != nil && f.channel.Name != "" && !wanted(f.channel) {
			continue
		}
		decoded = append(decoded, decodedChannel{f.decoder, f.channel})
		if f.findings.count() == 0 {
			valid = append(valid, f.channel)
		}
	}
	return valid, mergeFindings(decoded)
}

func (s *sourceFile) hasDevices() bool {
	if s.root == nil {
		return false
	}
	_, found := s.channels[0].doc.find(s.root, "devices")
	return found
}

func (s *sourceFile) names() (names []string) {
	for _, f := range s.channels {
		if f.nameNode != nil {
			names = append(names, f.channel.Name)
		}
	}
	return names
}

// isFreeKey reports whether a top-level key is one that Sluice ignores.
func isFreeKey(key string) bool { return strings.HasPrefix(key, "x-") }

// decodeRoot decodes the top-level keys of a file into the struct that target points to.
func (d *decoder) decodeRoot(root *yaml.Node, target any) {
	entries := slices.DeleteFunc(d.doc.entries(root), func(e entry) bool { return isFreeKey(e.key.Value) })
	d.decodeStructs(root, entries, nil, target)
}
