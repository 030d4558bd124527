package config

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	slashpath "path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
)

// Load reads files and folders, and returns the valid channels and the findings
// of the others. In a folder it reads *.yaml and *.yml at any depth, sorted by
// name, and follows symbolic links. It skips *.test.yaml, and every entry of a
// folder whose name begins with a dot, and a file that a channel names as its
// instances. The targets of branches must be among the channels of the same call.
func (l Loader) Load(paths ...string) ([]*Channel, Findings) {
	c := l.newCollector()
	c.addPaths(paths)
	return c.finish(everyChannel)
}

// Digest returns a digest of the names and bytes of the files that [Loader.Load] would read,
// used to detect changes. It does not validate the files.
func (l Loader) Digest(paths ...string) string {
	c := l.newCollector()
	c.onlyHeads = true
	c.addPaths(paths)
	digest := sha256.New()
	for _, source := range c.sources {
		fmt.Fprintf(digest, "%q %d %s", source.name, len(source.data), source.data)
	}
	c.shared.describe(digest)
	return fmt.Sprintf("%x %v", digest.Sum(nil), c.findings)
}

func (c *collector) addPaths(paths []string) {
	for _, name := range paths {
		info, err := os.Stat(name)
		switch {
		case err != nil:
			c.reportUnreadable(name, err)
		case info.IsDir():
			c.addRoot(diskTree(name), info)
		case !isTestFile(name):
			c.addDiskFile(name)
		}
	}
	if len(c.sources) == 0 && len(c.findings) == 0 {
		first := "."
		if len(paths) > 0 {
			first = paths[0]
		}
		c.reportEmpty(first)
	}
}

// LoadFS is [Loader.Load] for the whole of fsys.
func (l Loader) LoadFS(fsys fs.FS) ([]*Channel, Findings) {
	c := l.newCollector()
	if info, err := fs.Stat(fsys, "."); err != nil {
		c.reportUnreadable(".", err)
	} else {
		c.addRoot(tree{FS: fsys, name: "."}, info)
	}
	return c.finish(everyChannel)
}

// A tree is a folder, with the path that findings show for it.
type tree struct {
	fs.FS
	name string
	// onDisk is set if name is also the folder's real path.
	onDisk bool
}

func diskTree(name string) tree { return tree{FS: os.DirFS(name), name: name, onDisk: true} }

// folderOf returns the folder of one of the tree's files.
func (t tree) folderOf(name string) tree {
	if t.onDisk {
		return folderOf(t.displayPath(name))
	}
	dir := slashpath.Dir(name)
	below, _ := fs.Sub(t.FS, dir) // the path is valid, since the tree has listed it
	return tree{FS: below, name: t.displayPath(dir)}
}

func (t tree) displayPath(name string) string { return filepath.Join(t.name, filepath.FromSlash(name)) }

// A collector finds and decodes the files of one load.
type collector struct {
	loader  Loader
	shared  *sharedFiles
	sources []*sourceFile
	// findings are about files and folders that could not be read, or that are empty.
	findings Findings
	// read has the absolute paths of the files seen so far, because arguments may overlap.
	read map[string]bool
	// named has the first channel with each name.
	named map[string]*Channel
	// incomplete is set if a file or folder could not be read, so a missing channel may be in it.
	incomplete bool
	// onlyHeads makes the collector find names and shared files, and decode no device.
	onlyHeads bool
	// forTests makes the collector list test files in testFiles, and ignore channel files.
	forTests  bool
	testFiles []string
}

func (l Loader) newCollector() *collector {
	return &collector{loader: l, shared: newSharedFiles(), read: map[string]bool{}, named: map[string]*Channel{}}
}

func (c *collector) addRoot(t tree, info fs.FileInfo) {
	if !c.addFolder(t, ".", []fs.FileInfo{info}) {
		c.reportEmpty(t.name)
	}
}

// addFolder reads dir and its subfolders, and reports whether it found a matching file or an error.
// ancestors has dir and the folders that contain it, so that a link to one of them is not followed.
func (c *collector) addFolder(t tree, dir string, ancestors []fs.FileInfo) (found bool) {
	entries, err := fs.ReadDir(t.FS, dir)
	if err != nil {
		c.reportUnreadable(t.displayPath(dir), err)
		return true
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		name := strings.TrimPrefix(dir+"/"+entry.Name(), "./")
		info, err := fs.Stat(t.FS, name)
		if err == nil && info.IsDir() {
			isLoop := slices.ContainsFunc(ancestors, func(a fs.FileInfo) bool { return os.SameFile(a, info) })
			if isLoop {
				continue
			}
			foundBelow := c.addFolder(t, name, append(ancestors, info))
			found = found || foundBelow
			continue
		}
		if !isYAML(name) || isTestFile(name) != c.forTests {
			continue
		}
		found = true
		switch {
		case err != nil:
			c.reportUnreadable(t.displayPath(name), err)
		case !info.Mode().IsRegular():
			c.reportUnreadable(t.displayPath(name), errNotRegular)
		default:
			c.addFile(t.displayPath(name), t.folderOf(name), func() (fs.File, error) { return t.Open(name) })
		}
	}
	return found
}

var errNotRegular = errors.New("it is not a regular file")

func (c *collector) addDiskFile(file string) {
	c.addFile(file, folderOf(file), func() (fs.File, error) { return os.Open(file) })
}

func (c *collector) addFile(file string, folder tree, open func() (fs.File, error)) {
	absolute := absolutePath(file)
	if c.read[absolute] {
		return
	}
	c.read[absolute] = true
	if c.forTests {
		c.testFiles = append(c.testFiles, file)
		return
	}
	data, err := readLimited(open, c.loader.maxFileSize())
	if err != nil {
		c.reportUnreadable(file, err)
		return
	}
	source := &sourceFile{loader: c.loader, shared: c.shared, folder: folder, name: file, data: data}
	source.decodeHeads()
	if !c.onlyHeads {
		source.decodeDevices()
	}
	for _, f := range source.channels {
		c.claimName(f)
	}
	c.sources = append(c.sources, source)
}

func (c *collector) claimName(f *channelFile) {
	if f.nameNode == nil {
		return
	}
	name := f.channel.Name
	if first, taken := c.named[name]; taken {
		f.findings.report(f.nameNode, path{"name"}, "%q is already the name of the channel in %s", name, first.File)
	} else {
		c.named[name] = f.channel
	}
}

func everyChannel(*Channel) bool { return true }

// finish checks the channels against each other. Of those that wanted accepts, it returns the valid ones and the findings of the others.
func (c *collector) finish(wanted func(*Channel) bool) (channels []*Channel, findings Findings) {
	// Only now is it known which YAML files are lists of instances.
	sources := slices.DeleteFunc(c.sources, func(s *sourceFile) bool { return !s.hasDevices() && c.shared.contains(s.name) })
	var files []*channelFile
	for _, source := range sources {
		files = append(files, source.channels...)
	}
	known := newQueueIndex(files, c.incomplete)
	checkPeers(files)
	checkChannelRenames(files, c.named)
	for _, file := range files {
		file.checkTargets(known)
	}
	findings = c.findings
	for _, source := range sources {
		valid, own := source.finish(wanted)
		channels = append(channels, valid...)
		findings = append(findings, own...)
	}
	return channels, findings.sorted()
}

func (c *collector) reportUnreadable(name string, err error) {
	c.incomplete = true
	c.findings = append(c.findings, fileFinding(name, "cannot be read: %v", withoutPath(err)))
}

func (c *collector) reportEmpty(name string) {
	if c.forTests {
		c.findings = append(c.findings, fileFinding(name, "no tests found; the tests of orders.yaml belong next to it, in orders.test.yaml"))
		return
	}
	c.findings = append(c.findings, fileFinding(name, "no channel found; a channel is a *.yaml or *.yml file that is not named *.test.yaml"))
}

// readLimited reads at most limit+1 bytes. The extra byte lets the caller detect a
// file that is too large without reading all of it.
func readLimited(open func() (fs.File, error), limit devices.Size) ([]byte, error) {
	f, err := open()
	if err != nil {
		return nil, err
	}
	defer f.Close()
	// The max guards against overflow when limit is the largest int64.
	return io.ReadAll(io.LimitReader(f, max(int64(limit), int64(limit)+1)))
}

func withoutPath(err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		return inner.Err
	}
	return err
}

func isYAML(name string) bool {
	extension := strings.ToLower(filepath.Ext(name))
	return extension == ".yaml" || extension == ".yml"
}

func isTestFile(name string) bool {
	return isYAML(name) && strings.EqualFold(filepath.Ext(stem(name)), ".test")
}
