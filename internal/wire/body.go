package wire

// A bodyDecoder undoes a body's content-encoding as it passes.
type bodyDecoder struct {
	coding   coding
	bytes    int64 // as sent
	inflater *inflater
	// unread counts the bytes that came after decompression had stopped.
	unread   int64
	finished bool
}

type plainReader interface{ read(p []byte) }

// write passes p, decompressed, to r.
func (d *bodyDecoder) write(p []byte, a *allowance, r plainReader) {
	if len(p) == 0 || d.finished {
		return
	}
	if d.bytes == 0 && isCompressed(d.coding, p[0]) {
		if openInflaters.Load() < a.open {
			d.inflater = newInflater(d.coding, a.bytes)
		} else {
			d.coding = codingOther
		}
	}
	d.bytes += int64(len(p))
	if d.inflater == nil {
		r.read(p)
		return
	}
	d.inflater.push(p)
	d.drain(r)
}

func (d *bodyDecoder) drain(r plainReader) {
	z := d.inflater
	for out := z.pull(); out != nil; out = z.pull() {
		r.read(out)
	}
	if !z.complete() {
		d.unread += int64(len(z.in))
	}
	z.in = nil
}

// finish passes on what the decompressor still holds, and releases it. It
// reports whether r has had the whole body.
func (d *bodyDecoder) finish(r plainReader) (whole bool) {
	d.finished = true
	if d.inflater == nil {
		return true
	}
	d.inflater.ended = true
	d.drain(r)
	whole = d.inflater.release()
	d.inflater = nil
	return whole
}

// abandon releases the decompressor of a body that was never finished.
func (d *bodyDecoder) abandon() {
	if d.inflater != nil {
		d.inflater.release()
	}
}
