      subroutine bias_wgt_custom(p, original_weight, bias_weight)
c     Multiplies the cross section. native/hard_events.h divides it out.
      implicit none
      include 'nexternal.inc'
      double precision p(0:3,nexternal), original_weight, bias_weight
      double precision px, py
      integer i
      logical is_a_j(nexternal), is_a_l(nexternal), is_a_b(nexternal)
      logical is_a_a(nexternal), is_a_onium(nexternal)
      logical is_a_nu(nexternal), is_heavy(nexternal)
      logical do_cuts(nexternal)
      common /to_specisa/ is_a_j, is_a_a, is_a_l, is_a_b, is_a_nu,
     & is_heavy, is_a_onium, do_cuts

      px = 0d0
      py = 0d0
      do i = 3, nexternal
        if (is_a_l(i) .or. is_a_nu(i) .or. is_a_a(i)) then
          px = px + p(1,i)
          py = py + p(2,i)
        endif
      enddo
      bias_weight = 1d0 + min(sqrt(px**2 + py**2) / $bias_pt, 4d0)**4
      return
      end
