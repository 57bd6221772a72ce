      program matrix_element
c     Squared gg -> hh matrix elements. Each input line holds the top's
c     Yukawa mass, and the Higgs bosons' energy and polar angle in the
c     centre-of-mass frame.
      implicit none
      include 'coupl.inc'
      include '../../Source/MODEL/input.inc'
      include '../../Source/MODEL/mp_input.inc'
      real*8 p(0:3,4), energy, cosine, q, yukawa
      real*8, allocatable :: answer(:,:), accuracy(:)
      integer size, orders, code, status

      call ml5_0_get_answer_dimension(size)
      call ml5_0_get_nsqso_loop(orders)
      allocate(answer(0:3,0:size), accuracy(0:orders))
      call setpara('param_card.dat')
      open(unit=71, file='points', status='old')
      open(unit=72, file='squares')
      do
        read(71, *, iostat=status) yukawa, energy, cosine
        if (status .ne. 0) exit
        mdl_ymt = yukawa
        mp__mdl_ymt = yukawa
        call coup()
        q = sqrt(energy**2 - mdl_mh**2)
        p(:,1) = (/ energy, 0d0, 0d0, energy /)
        p(:,2) = (/ energy, 0d0, 0d0, -energy /)
        p(:,3) = (/ energy, q*sqrt(1 - cosine**2), 0d0, q*cosine /)
        p(:,4) = p(:,1) + p(:,2) - p(:,3)
        call ml5_0_sloopmatrix_thres(p, answer, -1d0, accuracy, code)
        write(72, *) answer(1,0)
      enddo
      end
