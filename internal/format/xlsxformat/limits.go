package xlsxformat

import "github.com/sluice-engine/sluice/devices"

// The limits of the zip file.
const (
	maxEntries = 10_000
	// maxDirectory limits the list of entries, which archive/zip reads whole.
	maxDirectory = 2 * devices.MB
	// maxRatio limits how many times larger than the file its content is. Ordinary workbooks stay below 30.
	maxRatio = 200
)

// The limits of the unzipped parts.
const (
	// maxIndexPart is for the parts that list the sheets and the other parts.
	maxIndexPart  = 16 * devices.MB
	maxStylesPart = 64 * devices.MB
	// maxText is for one XML token and for one cell. Excel allows 32,767 characters in a cell.
	maxText        = devices.MB
	maxDepth       = 64
	maxElementName = 256
)

// The limits of the content. Each is at least what Excel allows.
const (
	maxRows          = 1_048_576
	maxStyles        = 1_000_000
	maxNumberFormats = 4096
)

// maxContent limits all unzipped parts together, and also the values of a sheet together.
func maxContent(file devices.Size) devices.Size {
	return min(max(maxRatio*file, 128*devices.MB), 8*devices.GB)
}

// maxStringsPart limits the part with the shared strings, whose text stays in memory.
func maxStringsPart(file devices.Size) devices.Size {
	return min(max(maxRatio*file, 16*devices.MB), 512*devices.MB)
}
