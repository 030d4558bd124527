package config

import (
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v4"
)

// TestFiles returns the *.test.yaml files among paths. It walks folders as [Loader.Load] does,
// and takes a channel's file to mean the test file beside it. A path without any is a finding.
func (l Loader) TestFiles(paths ...string) ([]string, Findings) {
	c := l.newCollector()
	c.forTests = true
	for _, name := range paths {
		info, err := os.Stat(name)
		switch {
		case err != nil:
			c.unreadable(name, err)
		case info.IsDir():
			c.root(tree{os.DirFS(name), name}, info)
		case isTestFile(name):
			c.add(name, nil)
		default:
			if beside := withYAML(stem(name) + ".test"); beside != "" {
				c.add(beside, nil)
			} else {
				c.nothingIn(name)
			}
		}
	}
	return c.testFiles, c.findings.sorted()
}

// ChannelOf returns the channel file with a test file's base name, or "" if there is none.
func ChannelOf(testFile string) string { return withYAML(stem(stem(testFile))) }

func stem(name string) string { return strings.TrimSuffix(name, filepath.Ext(name)) }

// withYAML returns the file that has this name and one of YAML's extensions, or "".
func withYAML(name string) string {
	for _, extension := range []string{".yaml", ".yml", ".YAML", ".YML"} {
		if _, err := os.Stat(name + extension); err == nil {
			return name + extension
		}
	}
	return ""
}

// Index maps the name of each channel among paths to the first file that has it, with findings or without.
func (l Loader) Index(paths ...string) map[string]string {
	c := l.newCollector()
	c.paths(paths)
	return c.fileOf
}

// LoadReachable is [Loader.Load] for one file, whose channel comes first, and for all that it can
// hand over to. fileOf gives the file of a channel, or "" if there is none.
func (l Loader) LoadReachable(file string, fileOf func(channel string) string) ([]*Channel, Findings) {
	c := l.newCollector()
	c.add(file, func() (fs.File, error) { return os.Open(file) })
	for i := 0; i < len(c.files); i++ {
		for _, t := range c.files[i].targets {
			if name, _ := t.Target(); c.fileOf[name] == "" {
				if next := fileOf(name); next != "" {
					c.add(next, func() (fs.File, error) { return os.Open(next) })
				}
			}
		}
	}
	return c.finish()
}

// A TestFile is the text of a test file, in which findings can be placed.
type TestFile struct {
	d    *decoder
	root *yaml.Node
}

// ReadTestFile fills the struct that target points to, as strictly as a device's settings.
// No variable is filled in, and a lone mapping may stand for a list of one.
func (l Loader) ReadTestFile(file string, target any) *TestFile {
	f := &TestFile{l.newDecoder(file), &yaml.Node{Kind: yaml.MappingNode, Line: 1, Column: 1}}
	f.d.inTestFile = true
	data, err := readPast(func() (fs.File, error) { return os.Open(file) }, l.maxFileSize())
	if err != nil {
		f.Report(nil, "cannot be read: %v", withoutPath(err))
		return f
	}
	root, ok := f.d.document(data)
	if root != nil {
		f.root = root
	}
	if ok && f.d.expect(f.root, nil, yaml.MappingNode, "a mapping with the key tests") {
		f.d.fill(f.root, f.d.entries(f.root), nil, target)
	}
	return f
}

// Line returns the line that keys and list positions lead to, or that of the nearest above it.
func (f *TestFile) Line(at ...string) int { return f.d.locate(f.root, at).Line }

// Report adds a finding where keys and list positions lead.
func (f *TestFile) Report(at []string, format string, args ...any) {
	f.d.report(f.d.locate(f.root, at), at, format, args...)
}

// ReportUnknown reports that word is not the name of a thing, and says what to write.
func (f *TestFile) ReportUnknown(at []string, thing, word string, valid []string) {
	advice, _ := suggest(word, valid)
	f.Report(at, "%s is no %s; %s", quoteKey(word), thing, advice)
}

// Findings returns all that has been found so far.
func (f *TestFile) Findings() Findings { return f.d.finish() }

// asList returns a list of one for a value that may stand for that: a test file's lone mapping, or where s allows it.
func (d *decoder) asList(n *yaml.Node, s setting) *yaml.Node {
	single := s.single && n.Kind == yaml.ScalarNode
	if !single && (!d.inTestFile || n.Kind != yaml.MappingNode || s.value.Type().Elem().Kind() != reflect.Struct) {
		return n
	}
	return &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{n}, Line: n.Line, Column: n.Column}
}
