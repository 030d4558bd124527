package worker

import (
	"errors"
	"os"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/sandbox/lookup"
)

// A rowRequest is what a worker sends in the middle of a job. The parent sends a [rowReply].
// So a table takes none of a job's memory, and a new worker has nothing to load.
type rowRequest struct{ Table, Key string }

type rowReply struct {
	Row   lookup.Row
	Error string
}

// maxKept is the size of the rows that a job keeps, so as not to ask for them again.
const maxKept = devices.MB

// rowOverhead is about the memory that a kept row needs beyond its text.
const rowOverhead = 256

// sendRow answers a worker's request.
func (p *process) sendRow(find lookup.Finder, request rowRequest) error {
	row, err := find(request.Table, request.Key)
	answer := rowReply{Row: row}
	if err != nil {
		answer.Error = err.Error()
	}
	return p.send(answer, nil, "")
}

// newFinder returns the finder for one job, inside a worker.
func (s *server) newFinder() lookup.Finder {
	var kept map[rowRequest]lookup.Row
	var keptSize devices.Size
	return func(table, key string) (lookup.Row, error) {
		request := rowRequest{table, key}
		if row, isKept := kept[request]; isKept {
			return row, nil
		}
		answer, size, err := s.askForRow(request)
		if err != nil {
			os.Exit(1) // the parent has gone, and the program must not catch that as its own error
		}
		if answer.Error != "" {
			return lookup.Row{}, errors.New(answer.Error)
		}
		if kept == nil || keptSize > maxKept {
			kept = map[rowRequest]lookup.Row{}
			keptSize = 0
		}
		kept[request] = answer.Row
		keptSize += size + devices.Size(len(key)) + rowOverhead
		return answer.Row, nil
	}
}

func (s *server) askForRow(request rowRequest) (answer rowReply, size devices.Size, err error) {
	if err := s.send(reply{NeedsRow: &request}, nil, ""); err != nil {
		return answer, 0, err
	}
	sizes, err := s.readSizes()
	if err != nil {
		return answer, 0, err
	}
	err = s.readHeader(sizes.header, &answer)
	return answer, sizes.total(), err
}
