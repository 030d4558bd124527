package worker

import (
	"errors"
	"os"

	"github.com/sluice-engine/sluice/internal/sandbox/lookup"
)

// A rowRequest is what a worker sends in the middle of a job. The parent sends a [rowReply].
// So a table takes none of a job's memory, and a new worker has nothing to load.
type rowRequest struct{ Table, Key string }

type rowReply struct {
	Row   lookup.Row
	Error string
}

// maxKeptRows is how many rows a job keeps, so as not to ask for them again.
const maxKeptRows = 1000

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
	return func(table, key string) (lookup.Row, error) {
		request := rowRequest{table, key}
		if row, isKept := kept[request]; isKept {
			return row, nil
		}
		answer, err := s.askForRow(request)
		if err != nil {
			os.Exit(1) // the parent has gone, and the program must not catch that as its own error
		}
		if answer.Error != "" {
			return lookup.Row{}, errors.New(answer.Error)
		}
		if kept == nil || len(kept) == maxKeptRows {
			kept = map[rowRequest]lookup.Row{}
		}
		kept[request] = answer.Row
		return answer.Row, nil
	}
}

func (s *server) askForRow(request rowRequest) (answer rowReply, err error) {
	if err := s.send(reply{NeedsRow: &request}, nil, ""); err != nil {
		return answer, err
	}
	sizes, err := s.readSizes()
	if err != nil {
		return answer, err
	}
	err = s.readHeader(sizes.header, &answer)
	return answer, err
}
