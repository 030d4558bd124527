package xlsxformat

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/units"
)

// An archive is the zip file of a workbook. Its entries are called parts.
type archive struct {
	size  devices.Size
	parts map[string]*zip.File
}

var errTooManyEntries = fmt.Errorf("the workbook's zip file has too many entries; the limit is %d, in a list of at most %s",
	maxEntries, units.FormatSize(maxDirectory))

// openArchive checks the sizes that the entries declare. archive/zip fails if an entry turns out to be larger.
func openArchive(file *io.SectionReader) (*archive, error) {
	if err := checkSignature(file); err != nil {
		return nil, err
	}
	entries, err := readDirectory(file)
	if err != nil {
		return nil, err
	}
	a := &archive{size: devices.Size(file.Size()), parts: map[string]*zip.File{}}
	left := uint64(maxContent(a.size))
	for _, entry := range entries {
		if entry.UncompressedSize64 > left {
			return nil, fmt.Errorf("the unzipped workbook is larger than the limit of %s for a file of this size", units.FormatSize(maxContent(a.size)))
		}
		left -= entry.UncompressedSize64
		const encryptedFlag = 1
		if entry.Flags&encryptedFlag != 0 {
			return nil, errPassword
		}
		if a.part(entry.Name) != nil && !entry.FileInfo().IsDir() {
			return nil, damaged("it has the part %.100q twice", entry.Name)
		}
		a.parts[partKey(entry.Name)] = entry
	}
	return a, nil
}

func readDirectory(file *io.SectionReader) ([]*zip.File, error) {
	limited := &limitedReaderAt{from: file, left: int64(maxDirectory)}
	r, err := zip.NewReader(limited, file.Size())
	switch {
	case errors.Is(err, errTooManyEntries):
		return nil, err
	case errors.Is(err, zip.ErrFormat), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return nil, errors.New("the workbook is truncated or damaged: its zip file has no valid list of entries; check that the whole file arrived")
	case err != nil:
		return nil, fmt.Errorf("reading the workbook's zip file: %w", err)
	case len(r.File) > maxEntries:
		return nil, errTooManyEntries
	}
	limited.left = math.MaxInt64
	return r.File, nil
}

// A limitedReaderAt stops archive/zip from reading a long list of entries into memory.
type limitedReaderAt struct {
	from io.ReaderAt
	left int64
}

func (r *limitedReaderAt) ReadAt(p []byte, offset int64) (int, error) {
	r.left -= int64(len(p))
	if r.left < 0 {
		return 0, errTooManyEntries
	}
	return r.from.ReadAt(p, offset)
}

// part returns the part with a name, or nil.
func (a *archive) part(name string) *zip.File { return a.parts[partKey(name)] }

// partKey hides the differences between writers in letter case and slashes.
func partKey(name string) string {
	name = strings.ReplaceAll(name, `\`, "/")
	return strings.ToLower(strings.TrimPrefix(name, "/"))
}

// xmlSize returns the unzipped size of the XML parts.
func (a *archive) xmlSize() (size devices.Size) {
	for name, part := range a.parts {
		if strings.HasSuffix(name, ".xml") {
			size += devices.Size(part.UncompressedSize64)
		}
	}
	return size
}

func damaged(text string, args ...any) error {
	return fmt.Errorf("the workbook is damaged: "+text, args...)
}
