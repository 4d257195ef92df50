package host

import (
	"context"
	"sync"
	"time"

	"github.com/llmlimit/llmlimit/internal/statefile"
)

// saveInterval leaves half of the promised second for the write.
const saveInterval = 500 * time.Millisecond

// saver keeps a proxy's state file up to date.
type saver struct {
	file    *statefile.File
	shared  *sharedData
	started time.Time
	log     func(Log)
	// failure is that of the last write.
	failure error

	stop    func()
	running sync.WaitGroup
}

// openState fills the shared data from a file. The proxy's monotonic clock is to count from the saver's started.
func openState(path string, shared *sharedData, log func(Log)) (*saver, error) {
	file, err := statefile.Open(path)
	if err != nil {
		return nil, err
	}
	shared.follows = statefile.Keeps
	for key, value := range file.Contents.Data {
		shared.set([]byte(key), value, 0, false)
	}
	now := time.Now()
	return &saver{file: file, shared: shared, started: now.Add(-file.Contents.UptimeAt(now)), log: log, stop: func() {}}, nil
}

// start saves once, so that a file which cannot be written is found before the first call.
func (s *saver) start() error {
	s.save()
	if s.failure != nil {
		return s.failure
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.running.Go(func() {
		ticker := time.NewTicker(saveInterval)
		defer ticker.Stop()
		for stopped := false; !stopped; {
			select {
			case <-ticker.C:
			case <-ctx.Done():
				stopped = true
			}
			s.saveAndReport()
		}
	})
	return nil
}

func (s *saver) save() {
	if changed := s.shared.takeChanges(); len(changed) > 0 || s.failure != nil {
		s.failure = s.file.Save(changed, time.Since(s.started), time.Now())
	}
}

func (s *saver) saveAndReport() {
	hadFailed := s.failure != nil
	s.save()
	switch {
	case s.failure != nil && !hadFailed:
		s.log(Log{Error, "a restart would lose counts: " + s.failure.Error()})
	case s.failure == nil && hadFailed:
		s.log(Log{Warn, "the state file is being written again"})
	}
}

// close saves for the last time, if start has succeeded, and frees the file.
func (s *saver) close() {
	s.stop()
	s.running.Wait()
	_ = s.file.Close() // the lock ends with the process at the latest
}
