package xlsxformat

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

var errPassword = errors.New("the workbook is password-protected; save it without a password")

const (
	zipSignature = "PK\x03\x04"
	// compoundSignature begins a compound file, which holds an .xls workbook or an encrypted .xlsx workbook.
	compoundSignature  = "\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1"
	compoundHeaderSize = 512
)

// checkSignature says what a file is if it is not a zip file.
func checkSignature(file *io.SectionReader) error {
	start, err := io.ReadAll(io.NewSectionReader(file, 0, compoundHeaderSize))
	if err != nil {
		return fmt.Errorf("reading the workbook: %w", err)
	}
	switch {
	case len(start) == 0:
		return errors.New("the file is empty, so it is not an .xlsx workbook")
	case bytes.HasPrefix(start, []byte(zipSignature)):
		return nil
	case bytes.HasPrefix(start, []byte(compoundSignature)):
		return explainCompoundFile(file, start)
	case bytes.HasPrefix(bytes.TrimLeft(start, "\uFEFF \t\r\n"), []byte("<")):
		return errors.New("the file is HTML or XML, not an .xlsx workbook; open it in a spreadsheet program and save it as .xlsx")
	}
	return errors.New("the file is not an .xlsx workbook, because it is not a zip file; if it is CSV text, use csv in place of xlsx")
}

// explainCompoundFile looks at the names of the first streams, which are in UTF-16.
func explainCompoundFile(file *io.SectionReader, header []byte) error {
	names := bytes.ReplaceAll(firstDirectorySector(file, header), []byte{0}, nil)
	has := func(name string) bool { return bytes.Contains(names, []byte(name)) }
	switch {
	case has("Workbook"), has("Book"):
		return errors.New("the file is an old .xls workbook; save it as .xlsx")
	case has("Encrypt"), has("DataSpaces"):
		return errPassword
	}
	return errors.New("the file is an old .xls workbook or is password-protected; save it as .xlsx without a password")
}

// firstDirectorySector returns nil if the sector cannot be read.
func firstDirectorySector(file *io.SectionReader, header []byte) []byte {
	if len(header) < compoundHeaderSize {
		return nil
	}
	const sectorShiftOffset, directoryOffset, maxSectorShift = 30, 48, 12
	size := int64(1) << min(header[sectorShiftOffset], maxSectorShift)
	number := int64(binary.LittleEndian.Uint32(header[directoryOffset:]))
	sector, err := io.ReadAll(io.NewSectionReader(file, (number+1)*size, size))
	if err != nil {
		return nil
	}
	return sector
}
