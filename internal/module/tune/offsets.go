package tune

// foldOffsets moves each addition to SP into the offset of its load or store, where it is
// free. The engine cannot do so, as it does not know that the sum never wraps.
func foldOffsets(code []byte) []byte {
	folded := make([]byte, 0, len(code))
	for r := (reader{rest: code}); len(r.rest) > 0 && !r.failed; {
		from := r.rest
		if access, ok := r.frameAccess(); ok {
			folded = append(folded, access...)
			continue
		}
		r.rest, r.failed = from, false
		r.instruction()
		folded = append(folded, from[:len(from)-len(r.rest)]...)
	}
	return folded
}

// frameAccess reads from the sum of SP and a constant to the load or store whose address it is.
func (r *reader) frameAccess() (folded []byte, ok bool) {
	if !r.accept(opLocalGet, localSP, opI32Const) {
		return nil, false
	}
	offset := r.constant()
	if r.failed || !r.accept(opI32Add) {
		return nil, false
	}
	value := r.rest
	// above counts the operands on top of the address.
	for above := 0; !r.failed; {
		at := reader{rest: r.rest}
		switch op, _ := r.instruction(); {
		case isLoad(op) && above == 0, isStore(op) && above == 1:
			folded = append([]byte{opLocalGet, localSP}, foldOffsets(value[:len(value)-len(at.rest)])...)
			const opAndAlignment = 2
			return appendNumber(append(folded, at.take(opAndAlignment)...), at.number()+offset), true
		case op == opLocalGet, op == opI32Const, op == opI64Const:
			above++
		case above >= 1 && (isLoad(op) || op == opExtend || op == opWrap):
		case above >= 2 && (op == opI32Add || op == opI64Add):
			above--
		default:
			return nil, false
		}
	}
	return nil, false
}

func isLoad(op byte) bool  { return op >= 0x28 && op <= 0x35 }
func isStore(op byte) bool { return op >= 0x36 && op <= 0x3e }
