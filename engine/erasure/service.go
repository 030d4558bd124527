package erasure

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/audit"
	"github.com/sluice-engine/sluice/engine/cursor"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/wake"
	"github.com/sluice-engine/sluice/repository"
	erasuredb "github.com/sluice-engine/sluice/repository/erasure"
)

const (
	// maxValue is the size limit of a value, in bytes.
	maxValue = 1000
	// pageSize is the number of erasures on a page of the list.
	pageSize = 50
)

// A Service starts, shows and runs erasures. It does not check the caller's role: only administrators may use it.
type Service struct {
	engine *engine.Engine
	db     *repository.DB
	// added wakes [Service.Run].
	added chan struct{}
}

// New returns the service of one node.
func New(e *engine.Engine, db *repository.DB) *Service {
	return &Service{engine: e, db: db, added: make(chan struct{}, 1)}
}

// Fields returns the names of the fields that any queue declares.
func (s *Service) Fields(ctx context.Context) ([]string, error) {
	names, err := erasuredb.DeclaredFields(ctx, s.db)
	return names, errs.Database(err)
}

// DryRun checks a request, and counts the messages that it would take now.
func (s *Service) DryRun(ctx context.Context, asked record.ErasureRequest) (record.ErasureResult, error) {
	request, err := s.check(ctx, asked)
	if err != nil {
		return record.ErasureResult{}, err
	}
	result, err := erasuredb.DryRun(ctx, s.db, request)
	return result, errs.Database(err)
}

// Start stores an erasure, which some node carries out. If the same request is running, it returns that erasure.
// So it does if the request was sent before with the same token, which must be random or empty.
func (s *Service) Start(ctx context.Context, asked record.ErasureRequest, token string) (record.Erasure, error) {
	request, err := s.check(ctx, asked)
	if err != nil {
		return record.Erasure{}, err
	}
	request.AuditEntry = audit.From(ctx).Entry()
	id, err := erasuredb.Create(ctx, s.db, request, token)
	if err != nil {
		return record.Erasure{}, errs.Database(err)
	}
	wake.Signal(s.added)
	started, err := erasuredb.Get(ctx, s.db, id)
	return started, errs.Database(err)
}

func (s *Service) check(ctx context.Context, asked record.ErasureRequest) (erasuredb.Request, error) {
	if len(asked.Value) > maxValue {
		return erasuredb.Request{}, errs.New(errs.ErrInvalid, "a value has at most %d bytes, and this one has %d", maxValue, len(asked.Value))
	}
	request, err := erasuredb.NewRequest(ctx, s.db, asked)
	if err != nil {
		return request, errs.Database(err)
	}
	if request.IsBlank() {
		return request, errs.New(errs.ErrInvalid, "the value is empty; give the value that the person has in the field")
	}
	return request, s.checkField(ctx, request)
}

// checkField refuses a field that no queue declares, unless stored messages still have the value in it.
func (s *Service) checkField(ctx context.Context, request erasuredb.Request) error {
	declared, err := s.Fields(ctx)
	if err != nil || slices.Contains(declared, request.Field) {
		return err
	}
	found, err := erasuredb.HasMatch(ctx, s.db, request)
	switch {
	case err != nil || found:
		return errs.Database(err)
	case len(declared) == 0:
		return errs.New(errs.ErrInvalid, "an erasure finds messages by a declared field, and no queue declares any")
	case request.Field == "":
		return errs.New(errs.ErrInvalid, "say which field has the value; the declared fields are %s", strings.Join(declared, ", "))
	}
	return errs.New(errs.ErrInvalid, "no queue declares the field %.64q; the declared fields are %s", request.Field, strings.Join(declared, ", "))
}

// Get returns an erasure with its progress, or its receipt.
func (s *Service) Get(ctx context.Context, id string) (record.Erasure, error) {
	found, err := erasuredb.Get(ctx, s.db, cursor.ParseID(id))
	return found, errs.Lookup(err, "erasure", id)
}

// List returns a page of erasures, newest first, and the cursor of the next page, if there is one.
func (s *Service) List(ctx context.Context, pageCursor string) (found []record.Erasure, next string, err error) {
	below, err := cursor.Parse(pageCursor)
	if err != nil {
		return nil, "", err
	}
	found, err = erasuredb.List(ctx, s.db, below, pageSize+1)
	if len(found) > pageSize {
		found = found[:pageSize]
		next = strconv.FormatInt(found[pageSize-1].ID, 10)
	}
	return found, next, errs.Database(err)
}
