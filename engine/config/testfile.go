package config

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v4"
)

// TestFiles returns the *.test.yaml files among paths. It walks folders as [Loader.Load] does. For
// a channel's file it returns the test file next to it. A path with no test file is a finding.
func (l Loader) TestFiles(paths ...string) ([]string, Findings) {
	c := l.newCollector()
	c.forTests = true
	for _, name := range paths {
		info, err := os.Stat(name)
		switch {
		case err != nil:
			c.reportUnreadable(name, err)
		case info.IsDir():
			c.addRoot(diskTree(name), info)
		case isTestFile(name):
			c.addDiskFile(name)
		default:
			if beside := findYAMLFile(stem(name) + ".test"); beside != "" {
				c.addDiskFile(beside)
			} else {
				c.reportEmpty(name)
			}
		}
	}
	return c.testFiles, c.findings.sorted()
}

// ChannelOf returns the channel file with a test file's base name, or "" if there is none.
func ChannelOf(testFile string) string { return findYAMLFile(stem(stem(testFile))) }

func stem(name string) string { return strings.TrimSuffix(name, filepath.Ext(name)) }

// findYAMLFile returns the existing file that has this name plus a YAML extension, or "".
func findYAMLFile(name string) string {
	for _, extension := range []string{".yaml", ".yml", ".YAML", ".YML"} {
		if _, err := os.Stat(name + extension); err == nil {
			return name + extension
		}
	}
	return ""
}

// Index maps the name of each channel among paths to the first file that has it, even if that file has findings.
func (l Loader) Index(paths ...string) map[string]string {
	c := l.newCollector()
	c.onlyHeads = true
	c.addPaths(paths)
	fileOf := map[string]string{}
	for name, channel := range c.named {
		fileOf[name] = channel.File
	}
	return fileOf
}

// LoadReachable is [Loader.Load] for the channels of one file that start accepts, which come first, and for every channel
// that they send messages to, directly or not. fileOf returns the file of a channel, or "" if there is none.
func (l Loader) LoadReachable(file string, start func(*Channel) bool, fileOf func(channel string) string) ([]*Channel, Findings) {
	c := l.newCollector()
	c.addDiskFile(file)
	var waiting []*Channel
	for _, source := range c.sources {
		for _, f := range source.channels {
			if f.channel != nil && start(f.channel) {
				waiting = append(waiting, f.channel)
			}
		}
	}
	reached := map[*Channel]bool{}
	for ; len(waiting) > 0; waiting = waiting[1:] {
		if reached[waiting[0]] {
			continue
		}
		reached[waiting[0]] = true
		for _, name := range waiting[0].SendsTo {
			if c.named[name] == nil {
				if next := fileOf(name); next != "" {
					c.addDiskFile(next)
				}
			}
			if target := c.named[name]; target != nil {
				waiting = append(waiting, target)
			}
		}
	}
	return c.finish(func(channel *Channel) bool { return reached[channel] || !channel.IsInstance() })
}

// A TestFile is a parsed test file. It lets the caller add findings at positions in the file.
type TestFile struct {
	decoder *decoder
	root    *yaml.Node
	// channel is the instance that has been filled in, or nil.
	channel *Channel
	// decoded is false if the file cannot be read, or is not a YAML mapping.
	decoded bool
}

// ReadTestFile decodes a file into the struct that target points to, as strictly as a device's
// settings. No variable is substituted, and a single mapping may be written for a list of one.
func (l Loader) ReadTestFile(file string, target any) *TestFile {
	f := &TestFile{decoder: l.newDecoder(file), root: emptyMapping()}
	f.decoder.inTestFile = true
	data, err := readLimited(func() (fs.File, error) { return os.Open(file) }, l.maxFileSize())
	if err != nil {
		f.Report(nil, "cannot be read: %v", withoutPath(err))
		return f
	}
	root, ok := f.decoder.doc.parse(data, oneTestListPerFile)
	if root != nil {
		f.root = root
	}
	if ok && f.decoder.doc.expect(f.root, nil, yaml.MappingNode, "a mapping with the key tests") {
		f.decoder.decodeRoot(f.root, target)
		f.decoded = true
	}
	return f
}

// Line returns the line that a path of keys and list indexes leads to, or the line of its nearest parent in the file.
func (f *TestFile) Line(at ...string) int { return f.decoder.doc.locate(f.root, at).Line }

// Report adds a finding at a path of keys and list indexes.
func (f *TestFile) Report(at []string, format string, args ...any) {
	f.decoder.findings.report(f.decoder.doc.locate(f.root, at), at, format, args...)
}

// ReportUnknown reports that word is not one of the valid names of a thing, and suggests what to write.
func (f *TestFile) ReportUnknown(at []string, thing, word string, valid []string) {
	advice, _ := suggest(word, valid)
	f.Report(at, "%s is no %s; %s", quoteKey(word), thing, advice)
}

// ClearFindings forgets the findings so far.
func (f *TestFile) ClearFindings() { f.decoder.findings.list = nil }

// Findings returns the findings so far.
func (f *TestFile) Findings() Findings { return f.decoder.finish() }
