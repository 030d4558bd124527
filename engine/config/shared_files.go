package config

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	slashpath "path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
	"github.com/sluice-engine/sluice/internal/units"
)

// A relativePath names a file in the folder of a channel's file, or below it. It has forward slashes.
type relativePath string

func parseRelativePath(value string) (relativePath, error) {
	name := slashpath.Clean(strings.ReplaceAll(value, `\`, "/"))
	if !fs.ValidPath(name) || name == "." || strings.Contains(name, ":") {
		return "", errors.New("write a relative path to a file in this file's folder, or below it")
	}
	return relativePath(name), nil
}

// A diskFolder is a folder that neither a path nor a symbolic link can leave.
type diskFolder string

// Open implements [fs.FS].
func (d diskFolder) Open(name string) (fs.File, error) { return os.OpenInRoot(string(d), name) }

// Stat implements [fs.StatFS]. Without it, [fs.Stat] would open the file, and wait for ever on a named pipe.
func (d diskFolder) Stat(name string) (fs.FileInfo, error) {
	root, err := os.OpenRoot(string(d))
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return root.Stat(name)
}

// folderOf returns the folder of a file on disk.
func folderOf(file string) tree {
	dir := filepath.Dir(file)
	return tree{FS: diskFolder(dir), name: dir, onDisk: true}
}

// A sharedFile is a library, a table or a list of instances.
type sharedFile struct {
	// name is the path that findings show.
	name   string
	data   []byte
	digest [sha256.Size]byte
	// err says why the file cannot be read.
	err error
}

// sharedFiles are the shared files of one load. Each is read and parsed once, however many channels use it.
type sharedFiles struct {
	// files are indexed by their absolute paths.
	files  map[string]*sharedFile
	tables map[tableKey]parsedTable
	// libraries are indexed by a description of all that they were compiled from.
	libraries map[string]query.Library
}

func newSharedFiles() *sharedFiles {
	return &sharedFiles{files: map[string]*sharedFile{}, tables: map[tableKey]parsedTable{}, libraries: map[string]query.Library{}}
}

func (s *sharedFiles) read(folder tree, name relativePath, limit devices.Size) *sharedFile {
	shown := folder.displayPath(string(name))
	key := absolutePath(shown)
	if s.files[key] == nil {
		data, err := readRegular(folder.FS, string(name), limit)
		s.files[key] = &sharedFile{name: shown, data: data, digest: sha256.Sum256(data), err: err}
	}
	return s.files[key]
}

func readRegular(folder fs.FS, name string, limit devices.Size) ([]byte, error) {
	info, err := fs.Stat(folder, name)
	if err != nil {
		return nil, withoutPath(err)
	}
	if !info.Mode().IsRegular() {
		return nil, errNotRegular
	}
	data, err := readLimited(func() (fs.File, error) { return folder.Open(name) }, limit)
	if devices.Size(len(data)) > limit {
		return nil, fmt.Errorf("it is larger than the limit of %s", units.FormatSize(limit))
	}
	return data, withoutPath(err)
}

// contains reports whether a channel has named this file.
func (s *sharedFiles) contains(file string) bool { return s.files[absolutePath(file)] != nil }

// describe writes the name and the digest of each file.
func (s *sharedFiles) describe(w io.Writer) {
	for _, key := range slices.Sorted(maps.Keys(s.files)) {
		file := s.files[key]
		fmt.Fprintf(w, "%q %x %v", file.name, file.digest, file.err)
	}
}

// absolutePath returns file itself if the working directory is unknown.
func absolutePath(file string) string {
	absolute, err := filepath.Abs(file)
	if err != nil {
		return file
	}
	return absolute
}

// readShared returns the file that the setting at p names. If it cannot be read, a finding says why and the result is nil.
func (f *channelFile) readShared(p path, name relativePath, limit devices.Size) *sharedFile {
	if name == "" { // the decoder has reported it
		return nil
	}
	file := f.shared.read(f.folder, name, limit)
	if file.err != nil {
		f.findings.report(f.doc.locate(f.root, p), p, "%s cannot be read: %v", name, file.err)
		return nil
	}
	return file
}
